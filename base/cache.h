/* cache.h - a bounded map from an address to a record, for the sampling path.
 *
 * It forgets everything when it is full, so a record's address is valid only
 * until the next cache_put. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct cache {
	size_t record_size;
	size_t limit;                  /* most records kept */
	void (*release)(void *record); /* frees what a record owns; may be NULL */

	uint64_t *keys;
	char *records;
	size_t count, slots;
};

#define CACHE_OF(type, most, releaser) \
	((struct cache){ .record_size = sizeof(type), .limit = (most), .release = (releaser) })

/* NULL if absent.  Key 0 is never present. */
void *cache_get(const struct cache *cache, uint64_t key);

/* A zeroed record for the nonzero `key`.  It replaces any earlier one. */
void *cache_put(struct cache *cache, uint64_t key) __attribute__((returns_nonnull));

/* Releases all records and memory.  The cache stays usable. */
void cache_clear(struct cache *cache);
