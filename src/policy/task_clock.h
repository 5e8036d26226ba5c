/* task_clock.h - when a process's tasks are read, which of them, and what time their stacks get.
 *
 * Tasks are read in rounds.  Each moment of a recording goes to the stacks of exactly one round,
 * and a round's stacks together get that time once for each task that it has listed.
 *
 * All times are those that the recording has covered since its start. */
#pragma once

#include <stddef.h>

#include "base/budget.h"

/* The tasks of one round. */
struct task_subset {
	uint64_t dice;
	size_t expected, listed;
	int64_t chosen_weight;
};

/* `expected` is how many the last round has listed. */
struct task_subset task_subset_begin(size_t expected, uint64_t seed);

/* For each task as it is listed.  0 if it is not to be read; otherwise its weight. */
int64_t task_subset_choose(struct task_subset *subset);

/* The time of the chosen tasks, up to that sum of their weights, if the round stands for `ns`.  The
 * difference of two such figures is one task's time, and leaves nothing to rounding. */
int64_t task_subset_time(const struct task_subset *subset, int64_t ns, int64_t weight);

/* One process's. */
struct task_clock {
	int64_t paid_until;  /* earlier time has been given out */
	int64_t last_run_at; /* the last tick at which a thread had run; only that moves a task */

	int64_t tried_at;   /* when the last round began, whatever has become of it */
	bool is_owed_round; /* it was there at the start, and has had none */

	/* Of the last round that has ended. */
	bool has_round;
	int64_t began_at;
	int64_t true_until; /* its stacks are known to have stood until then */
	bool is_partial;    /* it has looked only where tasks had been found before */
	bool is_subset;
	size_t listed;

	int64_t next_search_at; /* of the whole heap */
};

struct task_span {
	int64_t start, ns;
};

/* One round as it has turned out. */
struct task_round {
	int64_t began_at, cost_ns;
	bool is_partial;
	struct task_subset subset;
};

/* For all the processes of a recording. */
struct budget task_budget(void);

/* For a round that is over, whether or not it has come to its end. */
void task_budget_spend(struct budget *budget, const struct task_round *round, int64_t now);

/* Until when a round may work after a tick, so that the next is not late.  These three times may be
 * any clock's. */
int64_t task_slice_end(int64_t now, int64_t next_tick);

struct task_clock task_clock_open(int64_t now);

/* At each tick. */
void task_clock_tick(struct task_clock *clock, int64_t now, bool has_run);

/* Whether a round is to begin. */
bool task_clock_is_due(const struct task_clock *clock, const struct budget *budget, int64_t now);

/* Whether that round is to search the whole heap. */
bool task_clock_wants_search(const struct task_clock *clock, int64_t now);

struct task_round task_clock_begin_round(struct task_clock *clock, int64_t now, uint64_t seed);

/* For one that has given nothing.  The stacks of the round before stand on. */
void task_clock_fail_round(struct task_clock *clock);

/* Returns the time that is still owed to the stacks of the round before, if there was one. */
struct task_span task_clock_end_round(struct task_clock *clock, const struct task_round *round,
				      int64_t now);

/* Returns all that is owed until then.  Without a round, that is time for which nothing is known.
 */
struct task_span task_clock_settle(struct task_clock *clock, int64_t until);
