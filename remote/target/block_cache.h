/* block_cache.h - a window of fixed size on a target's memory, for searches through a whole heap.
 *
 * Blocks are read when they are first needed and may be read again, so two reads may see two
 * moments.  A sample has page_cache.h for that. */
#pragma once

#include "base/guard.h"
#include "base/memory.h"

struct block_cache;

struct block_cache *block_cache_create(struct memory *source);
void block_cache_destroy(struct block_cache *cache);
DEFINE_GUARD(block_cache_destroy, struct block_cache *)

/* Forgets all blocks, unless it has done so within the last millisecond.  For following pointers to
 * objects that do not live long. */
void block_cache_refresh(struct block_cache *cache);

struct memory *block_cache_memory(struct block_cache *cache);
