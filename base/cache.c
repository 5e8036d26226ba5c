#include "base/cache.h"

#include <assert.h>

#include "base/hash.h"

static void *record_at(const struct cache *cache, size_t slot)
{
	return cache->records + slot * cache->record_size;
}

/* The slot that holds `key`, or the empty one where it belongs. */
static size_t slot_of(const struct cache *cache, uint64_t key)
{
	size_t slot = (hash_word(0, key) >> 32) & (cache->slots - 1);

	while (cache->keys[slot] && cache->keys[slot] != key)
		slot = (slot + 1) & (cache->slots - 1);
	return slot;
}

void *cache_get(const struct cache *cache, uint64_t key)
{
	if (!cache->slots)
		return NULL;

	size_t slot = slot_of(cache, key);
	return cache->keys[slot] ? record_at(cache, slot) : NULL;
}

static void grow(struct cache *cache)
{
	struct cache old = *cache;

	cache->slots = old.slots ? old.slots * 2 : 16;
	cache->keys = xcalloc(cache->slots, sizeof *cache->keys);
	cache->records = xcalloc(cache->slots, cache->record_size);
	for (size_t from = 0; from < old.slots; from++) {
		if (!old.keys[from])
			continue;
		size_t to = slot_of(cache, old.keys[from]);
		cache->keys[to] = old.keys[from];
		memcpy(record_at(cache, to), record_at(&old, from), cache->record_size);
	}
	free(old.keys);
	free(old.records);
}

void *cache_put(struct cache *cache, uint64_t key)
{
	assert(key);

	void *record = cache_get(cache, key);
	if (record) {
		if (cache->release)
			cache->release(record);
		return memset(record, 0, cache->record_size);
	}
	if (cache->count >= cache->limit)
		cache_clear(cache);
	if (cache->count * 2 >= cache->slots)
		grow(cache);

	size_t slot = slot_of(cache, key);
	cache->keys[slot] = key;
	cache->count++;
	return record_at(cache, slot);
}

void cache_clear(struct cache *cache)
{
	for (size_t slot = 0; cache->release && slot < cache->slots; slot++)
		if (cache->keys[slot])
			cache->release(record_at(cache, slot));
	free(cache->keys);
	free(cache->records);
	cache->keys = NULL;
	cache->records = NULL;
	cache->count = cache->slots = 0;
}
