/* watch.h - what the sampler has seen of one thread, by which it chooses when to sample it. */
#pragma once

#include "remote/process/on_cpu.h"
#include "remote/process/waking.h"
#include "src/sampling/sleepers.h"

/* All zeroes is a thread that has not been polled yet. */
struct watch {
	struct task_activity activity;
	bool runnable;
	int64_t charged_until_ns; /* how much of its CPU time has been charged or left out */
	int64_t looked_at;        /* the last tick at which it was polled */
	int64_t unbroken_ns;      /* CPU time since the last tick, if it came in one piece */
	bool has_not_moved;       /* since its last sample */
	struct backoff rereading; /* of a long sleeper, where nothing shows that it has not moved */
	int late_ticks_to_skip;
	struct sleeper sleeper;
	struct on_cpu on_cpu;
	struct waking waking;
};
