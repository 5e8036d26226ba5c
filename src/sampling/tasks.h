/* tasks.h - the wall time of one process's tasks, which run on no thread. */
#pragma once

#include "remote/sample/capture.h"
#include "src/sampling/accounts.h"

/* All zeroes is an empty set. */
struct task_accounts {
	VEC(struct account) accounts; /* one for each task of the last listing */
	bool is_current;              /* no thread has run since then */
};

/* Lists the target's tasks anew, and captures each. */
void task_accounts_sample(struct task_accounts *tasks, struct ledger *ledger,
			  struct capturer *capturer, struct target *target);

void task_accounts_settle(struct task_accounts *tasks, struct ledger *ledger);
void task_accounts_deinit(struct task_accounts *tasks);
