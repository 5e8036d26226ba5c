/* tasks.h - the wall time of tasks, which run on no thread.
 *
 * Reading them is costly, so they have ticks of their own, at a rate that a budget allows.  Each
 * stack stands until the next of those. */
#pragma once

#include <stdio.h>

#include "remote/sample/tasks.h"
#include "src/policy/pace.h"
#include "src/sampling/recorder.h"

/* One process's.  All zeroes is an empty set. */
struct task_accounts {
	VEC(struct account) accounts; /* one for each task that the last listing has read */
	size_t listed;                /* how many that listing has met */
	bool is_current;              /* they are all there are, and no thread has run since */
	bool is_void;                 /* they belong to an earlier profile */
};

void task_accounts_settle(struct task_accounts *tasks, struct ledger *ledger);
void task_accounts_deinit(struct task_accounts *tasks);

/* Has the tasks read again at the next tick. */
void task_accounts_end_profile(struct task_accounts *tasks);

struct task_totals {
	int64_t rounds, captured, missed;
	int64_t widest_stride; /* At most one task in so many was read. */
};

/* Writes the closing line about tasks, if there is anything to say. */
void task_totals_write(const struct task_totals *totals, double seconds, FILE *out);

struct task_sampler {
	struct capturer *capturer;
	struct ledger *ledger;
	struct recorder *recorder;
	enum task_scope scope;
	struct pace pace;
	uint64_t dice;
	struct task_totals totals;

	/* This tick. */
	bool is_due, has_listed;
	int64_t cost_ns;
};

void task_sampler_init(struct task_sampler *sampler, struct capturer *capturer,
		       struct ledger *ledger, struct recorder *recorder, bool with_suspended);

void task_sampler_begin_tick(struct task_sampler *sampler);

/* Lists the target's tasks anew, if that is due. */
void task_sampler_sample(struct task_sampler *sampler, struct task_accounts *tasks,
			 struct target *target);

void task_sampler_end_tick(struct task_sampler *sampler);
