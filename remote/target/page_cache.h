/* page_cache.h - the parts of the target's pages that one sample has read.
 *
 * System calls decide the pause, so what a thread's recent samples needed is fetched in one call.
 * The cache may then be frozen, which makes it a copy of one moment: it never reads the target
 * again, and a read that it cannot serve is a miss. */
#pragma once

#include "base/alloc.h"
#include "base/memory.h"

struct page_cache;

/* What one phase of a thread's samples has needed.  All zeroes is empty. */
struct page_set {
	VEC(struct page_use {
		addr_t address;
		uint16_t parts; /* a bit for each sixteenth of the page */
		uint16_t idle;  /* samples since it was last needed */
		bool is_stack;  /* it was asked for through mem_prefetch() */
	})
	pages; /* by address */
};

struct page_cache *page_cache_create(void);
void page_cache_destroy(struct page_cache *cache);
struct memory *page_cache_memory(struct page_cache *cache);

/* Forgets all pages, and reads from `source` from now on. */
void page_cache_reset(struct page_cache *cache, struct memory *source);

/* Starts a phase, and thaws the cache.  One request fetches the range `given`, and what the last
 * few such phases needed.  The caller answers for `given`, so the set does not learn it. */
void page_cache_begin(struct page_cache *cache, const struct page_set *set,
		      struct addr_range given);

/* The same for a phase that will be frozen.  It also fetches what is needed only now and then. */
void page_cache_begin_copy(struct page_cache *cache, const struct page_set *set,
			   struct addr_range given);

/* After the first miss every read fails, so that nothing is learnt from half a walk. */
void page_cache_freeze(struct page_cache *cache);
bool page_cache_has_missed(const struct page_cache *cache);

/* Ends the phase, and updates `set` with what it needed.  Returns whether a copy made from `set`
 * would have held all of that, the stacks aside. */
bool page_cache_end(struct page_cache *cache, struct page_set *set);
