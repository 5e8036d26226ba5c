/* copy.h - what to read while a thread is held, and whether that can stand in for the thread.
 *
 * A walk that misses its copy is replaced by one a little later, and so by a stack that is likely
 * to be a commoner one.  Two rules keep that from bending a profile.  The native stack and Ruby's
 * are copied to their true depth, which is learnt during the hold.  And a thread whose walks need
 * unforeseen memory more often than once in COPY_SAMPLES_PER_MISS is walked while held. */
#pragma once

#include "remote/target/page_cache.h"
#include "remote/walk.h"

enum {
	COPY_SAMPLES_PER_MISS = 200,
};

/* What one thread's walks have shown.  All zeroes knows nothing. */
struct copy_plan {
	struct page_set pages;   /* apart from the native stack */
	struct addr_range stack; /* the part of it that is worth copying whole */
	unsigned doubt;          /* in samples: a miss raises it, and each sample lowers it */
};

void copy_plan_deinit(struct copy_plan *plan);

/* The native stack from `sp` up.  Empty if the plan does not know that stack. */
struct addr_range copy_native_stack(const struct copy_plan *plan, const struct space *space,
				    addr_t sp);

/* Whether this thread's copies seldom miss. */
bool copy_is_trusted(const struct copy_plan *plan);

/* Ends the phase in which `walk` has read `cache`, and learns from it.  Returns whether a copy has
 * missed, or would have. */
bool copy_learn(struct copy_plan *plan, struct page_cache *cache, const struct walk *walk);
