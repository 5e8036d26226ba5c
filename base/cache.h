/* cache.h - a bounded map from an address to a record, for the sampling path.
 *
 * It forgets everything when it is full, so a record's address is valid only
 * until the next cache_put. */
#pragma once

#include <stdbool.h>

#include "base/table.h"

struct cache {
	struct table entries;          /* each is a key, and then a record */
	size_t limit;                  /* most records kept */
	void (*release)(void *record); /* frees what a record owns; may be NULL */
};

#define CACHE_OF(type, most, releaser)                                                             \
	((struct cache){ .entries = { .key_size = sizeof(uint64_t), .record_size = sizeof(struct { \
									    uint64_t key;          \
									    type record;           \
								    }) },                          \
			 .limit = (most),                                                          \
			 .release = (releaser) })

/* NULL if absent. */
void *cache_get(const struct cache *cache, uint64_t key);

/* A zeroed record for `key`.  It replaces any earlier one. */
void *cache_put(struct cache *cache, uint64_t key) __attribute__((returns_nonnull));

/* The record for `key`, which is zeroed if it is new. */
void *cache_get_or_put(struct cache *cache, uint64_t key) __attribute__((returns_nonnull));

/* The keys are numbered from 0 to entries.count - 1. */
static inline uint64_t cache_key_at(const struct cache *cache, size_t index)
{
	return *(const uint64_t *)table_at(&cache->entries, (uint32_t)index + 1);
}

/* Whether the next new key will make it forget. */
static inline bool cache_is_full(const struct cache *cache)
{
	return cache->entries.count >= cache->limit;
}

/* Releases all records and memory.  The cache stays usable. */
void cache_clear(struct cache *cache);
