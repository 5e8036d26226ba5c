#include "base/cache.h"

#include <string.h>

static void *record_at(const struct cache *cache, uint32_t id)
{
	return (char *)table_at(&cache->entries, id) + sizeof(uint64_t);
}

void *cache_get(const struct cache *cache, uint64_t key)
{
	uint32_t id = table_find(&cache->entries, &key);

	return id ? record_at(cache, id) : NULL;
}

void *cache_put(struct cache *cache, uint64_t key)
{
	void *record = cache_get(cache, key);

	if (record) {
		if (cache->release)
			cache->release(record);
		return memset(record, 0, cache->entries.record_size - sizeof key);
	}
	if (cache_is_full(cache))
		cache_clear(cache);
	return record_at(cache, table_add(&cache->entries, &key));
}

void *cache_get_or_put(struct cache *cache, uint64_t key)
{
	void *record = cache_get(cache, key);

	return record ? record : cache_put(cache, key);
}

void cache_clear(struct cache *cache)
{
	for (uint32_t id = 1; cache->release && id <= cache->entries.count; id++)
		cache->release(record_at(cache, id));
	table_deinit(&cache->entries);
}
