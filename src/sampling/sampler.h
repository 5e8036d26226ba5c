/* sampler.h - one tick: which threads and tasks to sample. */
#pragma once

#include "src/cli/options.h"
#include "src/sampling/tree.h"

struct sampler {
	const struct sample_options *options;
	struct tree *tree;
	struct capturer capturer;
	struct ledger ledger;

	size_t cold_turn; /* where polling of long sleepers goes on */
	struct task_sampler tasks;
	int64_t transfers_cut; /* by stops, during the current profile */

	/* The last tick. */
	int64_t interval;
	int64_t longest_hold_ns;
	bool shared_cpu; /* a sampled thread wanted the CPU that lspy was on */
	bool after_gap;
};

void sampler_init(struct sampler *sampler, const struct sample_options *options, struct tree *tree,
		  struct recorder *recorder);
void sampler_deinit(struct sampler *sampler);

/* Starts the clocks: what threads did before now is not part of the profile. */
void sampler_start(struct sampler *sampler);

/* With `after_gap`, the time since the last tick is left out of the profile. */
void sampler_tick(struct sampler *sampler, struct tracer *tracer, bool after_gap);

/* Counts all time that is still pending. */
void sampler_flush(struct sampler *sampler);

/* Captures threads until one shows a VM, or all have been tried. */
enum capture_result sampler_try(struct capturer *capturer, struct tree_process *process);
