/* sampler.h - one tick: observe the threads, ask the policy, capture, and record. */
#pragma once

#include "src/cli/options.h"
#include "src/sampling/hook.h"

struct sampler {
	struct tree *tree;
	struct recorder *recorder;
	struct capturer capturer;
	struct policy policy;
	struct task_sampler tasks;
	struct gauge_panel gauges;
	struct hook *hook; /* may be NULL */

	/* The time under each marker in the current profile. */
	int64_t unsampled_threads_ns, unsampled_processes_ns;

	/* A tick outlasts a tracer that is spent in the midst of it. */
	bool is_in_tick;
	size_t next_process;
	int64_t reaped_before_ns;
};

/* This starts the clocks: what threads did before now is not part of the profile. */
void sampler_init(struct sampler *sampler, const struct sample_options *options, struct tree *tree,
		  struct recorder *recorder);
void sampler_deinit(struct sampler *sampler);

/* When sampler_tick() is next to be called. */
int64_t sampler_next_tick(const struct sampler *sampler);
void sampler_tick(struct sampler *sampler, struct tracer *tracer);

/* Call before lspy reaps its command, whose CPU clock then goes. */
void sampler_read_clock(struct sampler *sampler, pid_t pid);

/* Stops the clocks.  No tick may follow. */
void sampler_stop(struct sampler *sampler);

/* Counts all time of threads that is still pending. */
void sampler_flush(struct sampler *sampler);

/* Also that of tasks, which is better left until their next round has been read. */
void sampler_end_profile(struct sampler *sampler);

/* After that, when the recorder has begun a new profile. */
void sampler_begin_profile(struct sampler *sampler);
