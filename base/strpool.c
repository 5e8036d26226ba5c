#include "base/strpool.h"

#include "base/hash.h"

struct strpool_entry {
	UT_hash_handle hh;
	size_t index;
	char text[];
};

const char *strpool_find(const struct strpool *pool, const char *text)
{
	struct strpool_entry *entry;

	HASH_FIND_STR(pool->entries, text, entry);
	return entry ? entry->text : NULL;
}

const char *strpool_intern(struct strpool *pool, const char *text)
{
	const char *known = strpool_find(pool, text);

	if (known)
		return known;

	size_t length = strlen(text);
	struct strpool_entry *entry = xmalloc(sizeof *entry + length + 1);
	entry->index = HASH_COUNT(pool->entries);
	memcpy(entry->text, text, length + 1);
	HASH_ADD_KEYPTR(hh, pool->entries, entry->text, length, entry);
	pool->bytes += sizeof *entry + length + 1;
	return entry->text;
}

size_t strpool_index(const char *interned)
{
	const void *entry = interned - offsetof(struct strpool_entry, text);

	return ((const struct strpool_entry *)entry)->index;
}

size_t strpool_count(const struct strpool *pool)
{
	return HASH_COUNT(pool->entries);
}

void strpool_deinit(struct strpool *pool)
{
	HASH_RELEASE(pool->entries, free);
	pool->bytes = 0;
}
