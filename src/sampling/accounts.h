/* accounts.h - which stack each nanosecond of a thread or task goes to.
 *
 * In wall mode a stack stands, and earns each tick, until its thread is seen to have moved.
 *
 * In CPU mode a thread's samples are collected in small batches, and each batch shares evenly the
 * time that the kernel has charged meanwhile.  One sample's own charge would be a biased weight:
 * the kernel's figure lags by up to one of its ticks, but not for code that has just woken up or
 * has just read its CPU clock. */
#pragma once

#include "src/sampling/recorder.h"

enum {
	ACCOUNT_BATCH_SIZE = 32,
};

/* What all the accounts of a recording share. */
struct ledger {
	struct recorder *recorder;
	bool is_wall;

	int64_t now;             /* the time of the last tick */
	int64_t interval_ns;     /* from the one before it */
	int64_t sample_worth_ns; /* the CPU time that a sample at that tick stands for, on average
				  */
	int64_t ticks;           /* that are over */
	int64_t watched_ns;      /* the time that they cover */

	/* The CPU time under each marker in the current profile. */
	int64_t unsampled_threads_ns, unsampled_processes_ns;
};

void ledger_end_tick(struct ledger *ledger, int64_t interval_ns);

/* All zeroes is one that is not open yet. */
struct account {
	struct recorded last;
	int64_t unsampled_ns; /* CPU time that no sample stands for yet */
	VEC(struct sample_event) batch;
	int64_t batch_ns;
	int64_t others; /* tasks that were not read, and that this one stands for too */

	/* In CPU mode, since it was last closed: its time, its samples and their worth. */
	int64_t charged_ns, samples, stood_for_ns;
	int64_t sampled_at;

	/* The ledger's figures when the account was last settled. */
	int64_t settled_at, settled_ticks, settled_ns;
};

/* Wall time counts from this tick on. */
void account_open(const struct ledger *ledger, struct account *account);

void account_charge_cpu(const struct ledger *ledger, struct account *account, int64_t ns);

/* Whether it has so much CPU time without a sample that this is neither chance nor lag. */
bool account_is_overdue(const struct ledger *ledger, const struct account *account);

/* Takes a new sample. */
void account_add_stack(struct ledger *ledger, struct account *account,
		       const struct sample_origin *origin, const struct stack *stack);

/* False until the profile that is being recorded has a stack for it. */
bool account_has_stack(const struct ledger *ledger, const struct account *account);

/* Emits what is pending.  Time that no sample stands for goes to the last stack, if any. */
void account_settle(struct ledger *ledger, struct account *account);

/* Settles it, and returns the CPU time for which it has no stack.  It can be used again. */
int64_t account_close(struct ledger *ledger, struct account *account);
void account_deinit(struct account *account);
