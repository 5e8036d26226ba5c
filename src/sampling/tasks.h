/* tasks.h - the wall time of tasks, which run on no thread.
 *
 * A round may have to search a whole heap.  So it is a job that works between ticks, for one
 * process at a time.  src/policy/task_clock.h says when, and what time its stacks get. */
#pragma once

#include <stdio.h>

#include "base/job.h"
#include "remote/sample/tasks.h"
#include "src/policy/task_clock.h"
#include "src/sampling/recorder.h"

struct hook;
struct tree;

/* They are kept apart from the profile, since a round can outlast a period. */
struct task_stacks {
	VEC(struct task_stack {
		struct vm_task task;
		int64_t weight;
		struct stack stack;
	})
	all;
	struct task_subset subset;
	uint64_t counted_in; /* the last profile that has them among its samples */
};

/* One process's.  All zeroes is one that no tick has met. */
struct process_tasks {
	struct task_sampler *sampler;
	struct target *target;
	struct target_observer observer;
	struct task_clock clock;
	struct task_stacks stacks; /* of its last round */
};

struct task_totals {
	int64_t rounds, captured, missed, widest_weight;
	int64_t watched_ns, unread_ns; /* summed over the processes */
};

struct task_sampler {
	struct capturer *capturer;
	struct ledger *ledger;
	struct recorder *recorder;
	const struct tree *tree;
	struct hook *hook; /* may be NULL */
	bool wants_suspended;
	struct budget budget;
	struct task_totals totals;
	size_t turn; /* among the tree's processes */

	/* The round that is under way, if `reading` is set. */
	struct process_tasks *reading;
	struct job job;
	struct task_listing listing;
	struct task_round round;
	struct task_stacks stacks;
	int64_t slice_end;
	bool is_paused, is_cancelled;
};

void task_sampler_init(struct task_sampler *sampler, struct capturer *capturer,
		       struct ledger *ledger, struct recorder *recorder, const struct tree *tree,
		       bool with_suspended);

/* For each process, during each tick. */
void task_sampler_watch(struct task_sampler *sampler, struct process_tasks *tasks,
			struct target *target, bool has_run);

/* After each tick.  It returns well before the next. */
void task_sampler_work(struct task_sampler *sampler, int64_t next_tick);

/* Gives out all time until now, for a profile that is about to be saved or a process that ends. */
void process_tasks_settle(struct process_tasks *tasks);
void process_tasks_deinit(struct process_tasks *tasks);

/* Writes the closing lines about tasks, if there is anything to say. */
void task_totals_write(const struct task_totals *totals, FILE *out);
