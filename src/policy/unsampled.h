/* unsampled.h - the time that no sample caught, so that a profile adds up to the kernel's clocks.
 *
 * A thread can end, or finish a short job, before it is sampled.  Its CPU time is shared among the
 * short threads that were sampled, since by chance it could have been any of them.  What they
 * cannot account for is shown under a marker. */
#pragma once

#include "src/policy/ledger.h"

/* Of one process, or of all together.  All zeroes is an empty one. */
struct unsampled {
	int64_t ns; /* below zero while the threads' clocks are ahead of the process's */
	VEC(struct charge)
	claims; /* what the samples of short threads stand for, beyond their time */
};

static inline void unsampled_deinit(struct unsampled *pool)
{
	free(pool->claims.items);
}

/* Settles a thread's account, and takes over its claim or the time for which it has no stack. */
void unsampled_collect(struct unsampled *pool, struct ledger *ledger, struct account *account,
		       bool has_ended);

/* Pays the claims, and returns the time that is to go under a marker.  If what is left is so little
 * that chance explains it, it goes to `all` in place of that.  So do claims that were not paid in
 * full.  `all` is NULL for the pool of all processes itself. */
int64_t unsampled_settle(struct unsampled *pool, struct ledger *ledger, struct unsampled *all);
