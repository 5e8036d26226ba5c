/* accounts.h - which stack each nanosecond of a thread or task goes to.
 *
 * In CPU mode a sample weighs the CPU time that the kernel has charged since the last one.  In
 * wall mode a stack stands, and earns each tick, until its thread is seen to have moved. */
#pragma once

#include "src/sampling/recorder.h"

/* What all the accounts of a recording share. */
struct ledger {
	struct recorder *recorder;
	bool is_wall;

	int64_t now;        /* the time of the last tick */
	int64_t ticks;      /* that are over */
	int64_t watched_ns; /* the time that they cover */

	/* CPU time that no sample stands for: of threads that live, and of those that ended. */
	int64_t unsampled_cpu_ns, lost_cpu_ns;
};

void ledger_end_tick(struct ledger *ledger, int64_t interval_ns);

/* The CPU time that is in no profile. */
int64_t ledger_missed_cpu_ns(const struct ledger *ledger);

/* All zeroes is one that is not open yet. */
struct account {
	struct recorded last;
	int64_t unsampled_ns; /* CPU time that no sample stands for yet */

	/* The ledger's figures when the account was last settled. */
	int64_t settled_at, settled_ticks, settled_ns;
};

/* Wall time counts from this tick on. */
void account_open(const struct ledger *ledger, struct account *account);

void account_charge_cpu(struct ledger *ledger, struct account *account, int64_t ns);

/* Takes a new sample. */
void account_add_stack(struct ledger *ledger, struct account *account,
		       const struct sample_origin *origin, const struct stack *stack);

/* False until the profile that is being recorded has a stack for it. */
bool account_has_stack(const struct ledger *ledger, const struct account *account);

/* Gives the time that is pending to the last stack, if there is one. */
void account_settle(struct ledger *ledger, struct account *account);

/* Settles it for good.  Call account_deinit() as well. */
void account_close(struct ledger *ledger, struct account *account);
void account_deinit(struct account *account);
