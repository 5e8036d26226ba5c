#include "base/strpool.h"

#include "base/guard.h"
#include "base/hash.h"

struct interned {
	size_t index;
	char text[];
};

struct entry {
	uint64_t key; /* the text's hash; if another text has that, the next number that is free */
	struct interned *interned;
};

/* NULL if `text` is new; `key` is then the one for it. */
static const char *find(const struct strpool *pool, const char *text, uint64_t *key)
{
	*key = hash_bytes(0, text, strlen(text));
	for (uint32_t id; (id = table_find(&pool->entries, key)); ++*key) {
		const struct entry *entry = table_at(&pool->entries, id);

		if (!strcmp(entry->interned->text, text))
			return entry->interned->text;
	}
	return NULL;
}

const char *strpool_find(const struct strpool *pool, const char *text)
{
	uint64_t key;

	return find(pool, text, &key);
}

const char *strpool_intern(struct strpool *pool, const char *text)
{
	struct entry entry;
	const char *known = find(pool, text, &entry.key);

	if (known)
		return known;
	if (!pool->entries.count)
		pool->entries = TABLE_OF(struct entry, interned);

	size_t size = strlen(text) + 1;
	entry.interned = xmalloc(sizeof *entry.interned + size);
	entry.interned->index = pool->entries.count;
	memcpy(entry.interned->text, text, size);

	pool->bytes -= table_bytes(&pool->entries);
	table_intern(&pool->entries, &entry);
	pool->bytes += table_bytes(&pool->entries) + sizeof *entry.interned + size;
	return entry.interned->text;
}

const char *strpool_intern_part(struct strpool *pool, const char *text, size_t length)
{
	AUTO(free) char *part = xasprintf("%.*s", (int)length, text);

	return strpool_intern(pool, part);
}

size_t strpool_index(const char *interned)
{
	const void *start = interned - offsetof(struct interned, text);

	return ((const struct interned *)start)->index;
}

size_t strpool_count(const struct strpool *pool)
{
	return pool->entries.count;
}

void strpool_deinit(struct strpool *pool)
{
	for (uint32_t id = 1; id <= pool->entries.count; id++)
		free(((struct entry *)table_at(&pool->entries, id))->interned);
	table_deinit(&pool->entries);
	pool->bytes = 0;
}

const char *strpool_at(const struct strpool *pool, size_t index)
{
	return ((const struct entry *)table_at(&pool->entries, (uint32_t)index + 1))
		->interned->text;
}
