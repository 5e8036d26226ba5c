/* profiler.h - lspy's policy at work on the made-up machine, in place of /proc and ptrace. */
#pragma once

#include "src/policy/policy.h"
#include "tests/sim/machine.h"

struct scenario {
	struct crew crews[CREWS_MAX];
	bool is_wall;
	int rate;           /* 0 means 99 */
	int64_t poll_ns;    /* 0 means 2 us */
	int64_t wake_up_ns; /* 0 means 30 us */
	bool is_gvisor;
	bool misreads_cpu; /* The observer takes a thread on a CPU for a queued one. */

	bool shares_cpu;  /* lspy runs on the first CPU, and not on one of its own */
	bool may_move;    /* from there to the second, and back */
	double lateness;  /* There, how often it must wait until a thread gives that CPU up. */
	double cpu_quota; /* of lspy's cgroup */
	double starving;  /* how often lspy waits long for a CPU, in every other ten minutes */
	double suspending;
};

struct findings {
	double ns[PLACE_COUNT][CONDITION_COUNT]; /* as the profile has them */
	int64_t charged_ns;                      /* their sum, exactly */
	int64_t unsampled_ns;                    /* under a marker, or too little for one */
	int64_t expected_ns; /* the kernel's clocks, less what lspy was suspended for */

	int64_t elapsed_ns, worked_ns, ticks, polls, samples, stops;
	int64_t most_held_ns;      /* in all, of any one thread */
	int64_t fewest_stops;      /* of any one thread */
	int64_t long_holds;        /* of over 20 ms */
	int64_t needless_captures; /* of sleepers: in CPU time any, in wall time a second one */
	struct policy_totals totals;
};

/* `machine` is left with the truth, and the caller frees its threads. */
void profiler_play(const struct scenario *scenario, int64_t ticks, struct machine *machine,
		   struct findings *findings);
