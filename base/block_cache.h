/* block_cache.h - a window of fixed size on a target's memory, for searches through a whole heap.
 *
 * Blocks are read when they are first needed and may be read again, so two reads may see two
 * moments.  A sample has page_cache.h for that. */
#pragma once

#include "base/guard.h"
#include "base/memory.h"

/* It is two-way set associative.  With one way, a search that passes through the heap would keep
 * evicting the few blocks that it needs for every object. */
enum {
	BLOCK_CACHE_SETS = 2048,
	BLOCK_CACHE_WAYS = 2,
};

struct cached_block {
	addr_t last_byte; /* its address, or 0 if no block is kept */
	uint8_t *bytes;
};

struct block_cache {
	struct memory memory;
	struct memory *source;
	uint8_t *bytes;
	int64_t refreshed_at;
	struct cached_block sets[BLOCK_CACHE_SETS][BLOCK_CACHE_WAYS]; /* the last used first */
};

struct block_cache *block_cache_create(struct memory *source);
void block_cache_destroy(struct block_cache *cache);
DEFINE_GUARD(block_cache_destroy, struct block_cache *)

/* Forgets all blocks, unless it has done so within the last millisecond.  For following pointers to
 * objects that do not live long. */
void block_cache_refresh(struct block_cache *cache);

static inline struct memory *block_cache_memory(struct block_cache *cache)
{
	return &cache->memory;
}

/* A short cut to the bytes, valid until the next read.  NULL if they must be read the long way. */
static inline const uint8_t *block_cache_peek(const struct block_cache *cache, addr_t address,
					      size_t size)
{
	const struct cached_block *block = cache->sets[address / PAGE % BLOCK_CACHE_SETS];

	if (block->last_byte != (address | (PAGE - 1)) || size > PAGE - address % PAGE)
		return NULL;
	return block->bytes + address % PAGE;
}
