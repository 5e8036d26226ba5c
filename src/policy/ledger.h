/* ledger.h - which stack each nanosecond of a thread or task goes to.
 *
 * cpu_clock.c and wall_clock.c are the two ways to do that.  Nothing else changes an account. */
#pragma once

#include <sys/types.h>

#include "base/alloc.h"
#include "base/memory.h"

/* A stack with its labels, as the recorder knows them.  The policy only hands it back. */
struct sample {
	pid_t pid, tid; /* `tid` is 0 for a task */
	addr_t task;    /* 0 for a thread */
	uint32_t stack, labels;
	uint32_t queued_labels; /* in wall time: the same, while it waits for a CPU */
	uint64_t ticket;        /* with --requests: the tracker's, for its request; or 0 */
	uint64_t endpoint;      /* a hash of that label; 0 without one */
	int status;             /* an enum walk_status */
	bool is_asleep;
	bool is_unfair; /* Set by the policy: it shows where a running thread lost its CPU. */
};

/* Charges come late, but those of one thread come in order. */
struct charge {
	struct sample sample;
	int64_t time_ns; /* the tick that took the sample, or the first that the charge covers */
	int64_t count, ns;
};

/* What all the accounts of a recording share. */
struct ledger {
	const struct clock_kind *clock;
	void (*emit)(struct ledger *ledger, const struct charge *charge);
	int64_t period_ns;
	uint64_t profile; /* counts them from 1; a sample of an earlier one is void */

	int64_t now;         /* the time of the last tick */
	int64_t interval_ns; /* from the one before it */
	int64_t ticks;       /* that are over */
	int64_t watched_ns;  /* the time that they cover */
};

/* All zeroes is one that is not open yet. */
struct account {
	struct sample last;
	uint64_t profile; /* to which that belongs */

	/* CPU time. */
	int64_t unsampled_ns; /* that no sample stands for yet */
	VEC(struct charge) batch;
	int64_t batch_ns;
	struct cpu_totals {
		int64_t ns, samples, intervals_ns; /* the last is the sum over those samples */
	} since_close;

	/* Wall time. */
	int64_t settled_at, settled_ticks, settled_ns; /* the ledger's figures */
	int64_t run_ns,
		queued_ns;       /* the kernel's counters, less what charges have been marked so */
	struct sample last_fair; /* of a running thread */
	int64_t fair_ticks_left; /* which that may still get in place of unfair samples */
	int64_t ticks_seen_queued; /* since the last settlement */
	int64_t runnable_ticks;    /* in all */
	int64_t extra_queued_ns;   /* that was marked so, beyond what the counters say */
};

struct clock_kind {
	/* The kernel's figures for the thread have grown by so much. */
	void (*note_times)(struct account *account, int64_t run_ns, int64_t queued_ns);

	void (*add_sample)(struct ledger *ledger, struct account *account,
			   const struct sample *sample);

	/* Emits what is pending, if there is a stack for it. */
	void (*settle)(struct ledger *ledger, struct account *account);

	/* Gives up the time for which it has no stack, and returns that. */
	int64_t (*take_unsampled)(const struct ledger *ledger, struct account *account);
};

extern const struct clock_kind cpu_clock, wall_clock;

/* False until the profile that is being recorded has a stack for it. */
static inline bool account_has_stack(const struct ledger *ledger, const struct account *account)
{
	return account->profile == ledger->profile;
}

static inline void account_deinit(struct account *account)
{
	free(account->batch.items);
}

/* Whether it has so much CPU time without a sample that this is neither chance nor lag. */
bool cpu_clock_is_overdue(const struct ledger *ledger, int64_t unsampled_ns);

/* Returns the totals, and starts them anew. */
struct cpu_totals cpu_clock_take_totals(struct account *account);

/* Wall time counts from this tick on. */
void wall_clock_open(const struct ledger *ledger, struct account *account);

/* The tick that has just passed found the thread waiting for a CPU. */
void wall_clock_note_queued_tick(struct account *account);
