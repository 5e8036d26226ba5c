/* page_cache.h - the target's pages that one sample has read.
 *
 * System calls decide the pause, so the pages that a thread's last sample
 * needed are fetched in one call, and only a miss costs another. */
#pragma once

#include "base/alloc.h"
#include "base/memory.h"

struct page_cache;

/* What one phase of a thread's recent samples has needed.  All zeroes is empty. */
struct page_set {
	VEC(struct page_use {
		addr_t address;
		uint32_t idle; /* samples since it was last needed */
	})
	pages; /* by address */
};

struct page_cache *page_cache_create(void);
void page_cache_destroy(struct page_cache *cache);
struct memory *page_cache_memory(struct page_cache *cache);

/* Forgets all pages, and reads from `source` from now on. */
void page_cache_reset(struct page_cache *cache, struct memory *source);

/* Starts a phase: fetches what is missing of `expected` and of `extra`, in one request. */
void page_cache_begin(struct page_cache *cache, const struct page_set *expected,
		      struct addr_range extra);

/* Ends it: `expected` becomes what the next such phase should fetch. */
void page_cache_end(struct page_cache *cache, struct page_set *expected);
