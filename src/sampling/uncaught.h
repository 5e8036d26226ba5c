/* uncaught.h - the CPU time that no sample caught, so that a profile adds up to its processes'
 * clocks.
 *
 * A thread that runs for half a period is caught one time in two.  So one that was caught stands
 * for another that was not, and may claim that one's time: as much as its samples stand for, less
 * what it has used itself.  What is not claimed goes under a marker. */
#pragma once

#include "base/budget.h"
#include "src/sampling/accounts.h"

#define UNSAMPLED_THREADS "[unsampled threads]"
#define UNSAMPLED_PROCESSES "[unsampled processes]"

/* Of one process.  All zeroes is that of a process that has just been born. */
struct uncaught {
	int64_t clock_ns;  /* its CPU clock, when that was last read */
	int64_t booked_ns; /* how much of the clock is charged to threads, or is left out */
	int64_t hidden_ns; /* the rest at that reading: of threads that were never seen, or ended */
	int64_t balance_ns; /* what threads had left unsampled, less all that has been paid out */
	struct budget reading;

	VEC(struct claim {
		struct sample_event event; /* with the time of the thread's last sample */
		int64_t ns;
	})
	claims;
};

void uncaught_deinit(struct uncaught *uncaught);

/* Changes nothing once the process has been reaped. */
void uncaught_read_clock(struct uncaught *uncaught, pid_t pid);

/* The same, but only as often as is needed not to miss much if the process ends. */
void uncaught_watch_clock(struct uncaught *uncaught, pid_t pid, int64_t now);

/* Leaves out of the profile what has become hidden since the clock was last read. */
void uncaught_skip(struct uncaught *uncaught, pid_t pid);

/* Settles a thread's account, and takes over its claim or its unsampled time. */
void uncaught_collect(struct uncaught *uncaught, struct ledger *ledger, struct account *account,
		      bool has_ended);

/* Pays the claims, and puts the rest under the marker. */
void uncaught_settle(struct uncaught *uncaught, struct ledger *ledger,
		     const struct sample_origin *origin);

/* How much of the process's CPU time is in a profile, or was left out on purpose. */
int64_t uncaught_accounted_ns(const struct uncaught *uncaught);

/* Puts `ns` under a marker, unless that is within the clocks' error.  Returns how much it put. */
int64_t uncaught_mark(struct ledger *ledger, const struct sample_origin *origin, const char *marker,
		      int64_t ns);
