/* sampler.h - one tick: which threads and tasks to sample. */
#pragma once

#include "src/cli/options.h"
#include "src/sampling/fairness.h"
#include "src/sampling/gauge_panel.h"
#include "src/sampling/hook.h"

/* A tick this late means that lspy was suspended or starved. */
#define SAMPLER_GAP_NS NS_PER_SECOND

struct sampler {
	const struct sample_options *options;
	struct tree *tree;
	struct capturer capturer;
	struct ledger ledger;

	struct fairness fairness;
	struct sleepers sleepers;
	struct task_sampler tasks;
	struct gauge_panel gauges;
	struct hook *hook; /* may be NULL */

	/* Of the current profile. */
	struct sampler_counts {
		int64_t runnable_ticks; /* at which a thread had a CPU or wanted one */
		int64_t doubted_ns;     /* of samples that were kept for want of fair ones */
	} counts;

	/* The last tick. */
	bool found_runnable;
	int64_t longest_hold_ns;
	bool shared_cpu; /* a sampled thread wanted the CPU that lspy was on */
	bool after_gap;
};

void sampler_init(struct sampler *sampler, const struct sample_options *options, struct tree *tree,
		  struct recorder *recorder);
void sampler_deinit(struct sampler *sampler);

/* Starts the clocks: what threads did before now is not part of the profile. */
void sampler_start(struct sampler *sampler);

/* After a gap, the time since the last tick is left out of the profile. */
void sampler_tick(struct sampler *sampler, struct tracer *tracer, int64_t late_ns);

/* Call before lspy reaps its command, whose CPU clock then goes. */
void sampler_read_clock(struct sampler *sampler, pid_t pid);

/* Stops the clocks.  No tick may follow. */
void sampler_stop(struct sampler *sampler);

/* Counts all time that is still pending. */
void sampler_flush(struct sampler *sampler);
