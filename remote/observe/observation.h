/* observation.h - what the kernel says of one thread at one tick.  It is all that the policy sees.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The CPU time of a running thread lags by a tick of the kernel, which is at most this long. */
#define OBSERVATION_LAG_NS INT64_C(10000000)

enum run_state {
	THREAD_ASLEEP, /* or stopped, or woken and not yet on a CPU: /proc shows that only later */
	THREAD_ON_CPU,
	THREAD_QUEUED,   /* it wants a CPU, and has none */
	THREAD_RUNNABLE, /* one of those two; this kernel does not say which */
	THREAD_GONE,
};

struct observation {
	int64_t now_ns;
	int64_t run_ns;
	int64_t queued_ns; /* in a run queue, or throttled.  A wait counts once it is over. */
	uint64_t switches; /* how often it has got a CPU */
	enum run_state state;

	/* These are for a thread that is not asleep. */
	bool shares_cpu;    /* with lspy, so if it was on it, lspy has just pushed it off */
	bool is_in_timeout; /* It may be returning from a timeout, which a stop would have it
			       repeat. */
};
