#include "base/block_cache.h"

#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"

enum {
	/* In blocks.  It is short, since reading a page that the target has never touched maps it.
	 */
	READ_AHEAD_MAX = 8,
};

static struct cached_block *set_of(struct block_cache *cache, addr_t address)
{
	return cache->sets[address / PAGE % BLOCK_CACHE_SETS];
}

static bool has_block(struct block_cache *cache, addr_t address)
{
	const struct cached_block *set = set_of(cache, address);
	addr_t last_byte = address | (PAGE - 1);

	return set[0].last_byte == last_byte || set[1].last_byte == last_byte;
}

static void swap_ways(struct cached_block *set)
{
	struct cached_block first = set[0];

	set[0] = set[1];
	set[1] = first;
}

/* A reader that has come through the blocks before this one is likely to go on for as many. */
static size_t blocks_to_read(struct block_cache *cache, addr_t first)
{
	size_t count = 1;

	while (count < READ_AHEAD_MAX && has_block(cache, first - count * PAGE) &&
	       !has_block(cache, first + count * PAGE))
		count++;
	return count;
}

static void fetch(struct block_cache *cache, addr_t first)
{
	struct memory_span spans[READ_AHEAD_MAX];
	size_t count = blocks_to_read(cache, first);

	for (size_t i = 0; i < count; i++) {
		struct cached_block *set = set_of(cache, first + i * PAGE);

		swap_ways(set);
		set->last_byte = 0;
		spans[i] = (struct memory_span){ first + i * PAGE, set->bytes, PAGE };
	}

	size_t filled = cache->source->read(cache->source, spans, count);
	for (size_t i = 0; i < filled; i++)
		set_of(cache, spans[i].address)->last_byte = spans[i].address | (PAGE - 1);
}

/* For bytes within one block.  NULL if that cannot be read. */
static const uint8_t *find(struct block_cache *cache, addr_t address, size_t size)
{
	if (address < PAGE)
		return NULL;
	if (!has_block(cache, address))
		fetch(cache, address - address % PAGE);
	else if (!block_cache_peek(cache, address, size))
		swap_ways(set_of(cache, address));
	return block_cache_peek(cache, address, size);
}

static bool read_span(struct memory *memory, struct memory_span span)
{
	struct block_cache *cache = CONTAINER_OF(memory, struct block_cache, memory);

	for (size_t done = 0; done < span.size;) {
		size_t size = MIN(span.size - done, PAGE - (span.address + done) % PAGE);
		const uint8_t *bytes = find(cache, span.address + done, size);

		if (!bytes)
			return false;
		memmove((char *)span.buffer + done, bytes, size);
		done += size;
	}
	return true;
}

/* Nearly every read is of a few bytes of a block that is there.  Given a size that it knows to be
 * small, gcc turns memcpy() into `rep movs`, which is slow to start; it leaves memmove() alone. */
static size_t read_spans(struct memory *memory, const struct memory_span *spans, size_t count)
{
	struct block_cache *cache = CONTAINER_OF(memory, struct block_cache, memory);
	const uint8_t *bytes =
		count == 1 ? block_cache_peek(cache, spans->address, spans->size) : NULL;

	if (!bytes)
		return mem_read_each(memory, spans, count);
	if (spans->size == WORD)
		memcpy(spans->buffer, bytes, WORD);
	else if (spans->size == 1)
		memcpy(spans->buffer, bytes, 1);
	else
		memmove(spans->buffer, bytes, spans->size);
	return 1;
}

struct block_cache *block_cache_create(struct memory *source)
{
	struct block_cache *cache = xcalloc(1, sizeof *cache);

	cache->memory = (struct memory){ read_spans, .read_one = read_span };
	cache->source = source;
	cache->bytes = xmalloc((size_t)BLOCK_CACHE_SETS * BLOCK_CACHE_WAYS * PAGE);
	/* Neighbours in the target are neighbours here, so that one copy can fill them. */
	for (size_t way = 0; way < BLOCK_CACHE_WAYS; way++)
		for (size_t set = 0; set < BLOCK_CACHE_SETS; set++)
			cache->sets[set][way].bytes =
				cache->bytes + (way * BLOCK_CACHE_SETS + set) * PAGE;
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
	for (size_t set = 0; set < BLOCK_CACHE_SETS; set++)
		for (size_t way = 0; way < BLOCK_CACHE_WAYS; way++)
			cache->sets[set][way].last_byte = 0;
	cache->refreshed_at = now;
}
