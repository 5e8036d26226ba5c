#include "remote/target/block_cache.h"

#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"

enum {
	BLOCK = PAGE,
	BLOCKS = 4096,
	READ_AHEAD = 4, /* blocks; objects that were made together lie together */
};

struct block_cache {
	struct memory memory;
	struct memory *source;
	addr_t addresses[BLOCKS]; /* 0 where no block is kept */
	uint8_t (*bytes)[BLOCK];
	int64_t refreshed_at;
};

static size_t place_of(addr_t address)
{
	return address / BLOCK % BLOCKS;
}

static void fetch(struct block_cache *cache, addr_t first)
{
	struct memory_span spans[READ_AHEAD];
	size_t count = 0;

	for (addr_t address = first;
	     count < READ_AHEAD && cache->addresses[place_of(address)] != address;
	     address += BLOCK) {
		cache->addresses[place_of(address)] = 0;
		spans[count++] =
			(struct memory_span){ address, cache->bytes[place_of(address)], BLOCK };
	}

	size_t filled = cache->source->read(cache->source, spans, count);
	for (size_t i = 0; i < filled; i++)
		cache->addresses[place_of(spans[i].address)] = spans[i].address;
}

static bool read_span(struct memory *memory, struct memory_span span)
{
	struct block_cache *cache = CONTAINER_OF(memory, struct block_cache, memory);

	for (size_t done = 0; done < span.size;) {
		size_t offset = (span.address + done) % BLOCK;
		size_t size = MIN(span.size - done, BLOCK - offset);
		addr_t block = span.address + done - offset;

		if (!block)
			return false;
		if (cache->addresses[place_of(block)] != block)
			fetch(cache, block);
		if (cache->addresses[place_of(block)] != block)
			return false;
		memcpy((char *)span.buffer + done, cache->bytes[place_of(block)] + offset, size);
		done += size;
	}
	return true;
}

/* Nearly every read is of one word of a block that is there. */
static size_t read_spans(struct memory *memory, const struct memory_span *spans, size_t count)
{
	struct block_cache *cache = CONTAINER_OF(memory, struct block_cache, memory);

	if (count != 1 || spans->size != WORD)
		return mem_read_each(memory, spans, count);

	size_t offset = spans->address % BLOCK, place = place_of(spans->address);
	addr_t block = spans->address - offset;
	if (!block || cache->addresses[place] != block || offset > BLOCK - WORD)
		return mem_read_each(memory, spans, count);
	memcpy(spans->buffer, cache->bytes[place] + offset, WORD);
	return 1;
}

struct block_cache *block_cache_create(struct memory *source)
{
	struct block_cache *cache = xcalloc(1, sizeof *cache);

	cache->memory = (struct memory){ read_spans, .read_one = read_span };
	cache->source = source;
	cache->bytes = xmalloc((size_t)BLOCKS * BLOCK);
	return cache;
}

void block_cache_destroy(struct block_cache *cache)
{
	if (cache)
		free(cache->bytes);
	free(cache);
}

void block_cache_refresh(struct block_cache *cache)
{
	int64_t now = clock_now();

	if (now - cache->refreshed_at < NS_PER_MS)
		return;
	memset(cache->addresses, 0, sizeof cache->addresses);
	cache->refreshed_at = now;
}

struct memory *block_cache_memory(struct block_cache *cache)
{
	return &cache->memory;
}
