/* table.h - records numbered in the order of their arrival, and found by their first bytes.
 *
 * A record costs 5 to 11 bytes beyond its own.  Keys are compared as bytes, so
 * they must have no padding. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct table {
	size_t key_size, record_size;
	uint32_t count;

	char *records;
	uint32_t *slots;
	size_t capacity, slot_count;
};

/* For records whose key is everything before the member `first_value`. */
#define TABLE_OF(type, first_value) \
	((struct table){ .key_size = offsetof(type, first_value), .record_size = sizeof(type) })

/* For records that are all key. */
#define TABLE_OF_KEYS(type) \
	((struct table){ .key_size = sizeof(type), .record_size = sizeof(type) })

/* The id, from 1, of the record with the same key as `record`, which is copied if it is new. */
uint32_t table_intern(struct table *table, const void *record);

/* The id of the record that has this key; 0 if there is none. */
uint32_t table_find(const struct table *table, const void *key);

/* Says that an array of keys is about to be looked up.  Between two samples a table leaves the
 * CPU's cache.  Each look-up then waits for memory twice, and this lets them all wait together. */
void table_prefetch(const struct table *table, const void *keys, size_t count);

/* Adds a record that is zero but for its key, which must be new, and returns its id. */
uint32_t table_add(struct table *table, const void *key);

/* Valid until a record is next added. */
static inline void *table_at(const struct table *table, uint32_t id)
{
	return table->records + (size_t)(id - 1) * table->record_size;
}

/* The record that has this key, or NULL, for a key of one word.  It first tries the id in `*guess`,
 * which may be any number, and leaves the right one there.  That spares a hot loop the hashing. */
static inline void *table_get_guessed(const struct table *table, uint64_t key, uint32_t *guess)
{
	if (*guess - 1 >= table->count || *(const uint64_t *)table_at(table, *guess) != key)
		*guess = table_find(table, &key);
	return *guess ? table_at(table, *guess) : NULL;
}

/* As table_intern(), but gives the record itself. */
static inline void *table_get_or_add(struct table *table, const void *record)
{
	return table_at(table, table_intern(table, record));
}

/* For a table that is complete: its records can then be read by id, but no longer found by key. */
void table_sort(struct table *table, int (*compare)(const void *, const void *));

size_t table_bytes(const struct table *table);
void table_deinit(struct table *table);

static inline void table_deinit_guard(struct table *table)
{
	table_deinit(table);
}
