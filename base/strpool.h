/* strpool.h - interned strings.  Equal texts get the same pointer, which lives
 * as long as the pool. */
#pragma once

#include "base/table.h"

/* All zeroes is an empty pool. */
struct strpool {
	struct table entries;
	size_t bytes; /* of memory in use */
};

const char *strpool_intern(struct strpool *pool, const char *text);

/* The same for at most `length` bytes of `text`. */
const char *strpool_intern_part(struct strpool *pool, const char *text, size_t length);

/* NULL unless `text` was interned before. */
const char *strpool_find(const struct strpool *pool, const char *text);

/* The position of an interned string in the order of first interning, from 0. */
size_t strpool_index(const char *interned);
const char *strpool_at(const struct strpool *pool, size_t index);

size_t strpool_count(const struct strpool *pool);

void strpool_deinit(struct strpool *pool);

static inline void strpool_deinit_guard(struct strpool *pool)
{
	strpool_deinit(pool);
}
