#include "remote/target/page_cache.h"

#include <string.h>
#include <sys/param.h>

#include "base/hash.h"

enum {
	/* Smaller than the kernel's page: most reads want one small object. */
	PAGE = 1024,
	PAGES_MAX = 4096,
	SLOTS = 2 * PAGES_MAX,
	READ_AHEAD = 16,
	/* Work moves between a few places, so a page is worth keeping for a while. */
	IDLE_MAX = 3,
	SET_MAX = PAGES_MAX / 2,
};

struct page {
	addr_t address;
	uint32_t idle;
	uint16_t slot;
	bool readable, needed;
};

struct page_cache {
	struct memory memory;
	struct memory *source;
	size_t count;
	size_t fetched;        /* pages from here to `count` are requested but not read yet */
	size_t phase_start;    /* earlier pages belong to an earlier phase */
	size_t recent;         /* the page read last: the next read usually wants it again */
	uint16_t slots[SLOTS]; /* index + 1 */
	struct page pages[PAGES_MAX];
	struct memory_span spans[PAGES_MAX];
	_Alignas(64) uint8_t bytes[PAGES_MAX][PAGE];
};

static size_t slot_of(const struct page_cache *cache, addr_t address)
{
	size_t slot = (hash_word(0, address) >> 32) % SLOTS;

	while (cache->slots[slot] && cache->pages[cache->slots[slot] - 1].address != address)
		slot = (slot + 1) % SLOTS;
	return slot;
}

static struct page *find(struct page_cache *cache, addr_t address)
{
	size_t entry = cache->slots[slot_of(cache, address)];

	return entry ? &cache->pages[entry - 1] : NULL;
}

static void request(struct page_cache *cache, addr_t address, uint32_t idle)
{
	size_t slot = slot_of(cache, address), index = cache->count;

	if (cache->slots[slot] || index == PAGES_MAX)
		return;
	cache->slots[slot] = (uint16_t)++cache->count;
	cache->pages[index] =
		(struct page){ .address = address, .idle = idle, .slot = (uint16_t)slot };
	cache->spans[index] = (struct memory_span){ address, cache->bytes[index], PAGE };
}

/* Pages asked for on a guess are not kept for the next sample unless they are used. */
static void request_range(struct page_cache *cache, struct addr_range range)
{
	addr_t address = range.start - range.start % PAGE;

	for (size_t i = 0; i < SET_MAX && address < range.end; i++, address += PAGE)
		request(cache, address, IDLE_MAX);
}

static void fetch(struct page_cache *cache)
{
	while (cache->fetched < cache->count) {
		size_t filled = cache->source->read(cache->source, cache->spans + cache->fetched,
						    cache->count - cache->fetched);

		for (; filled; filled--)
			cache->pages[cache->fetched++].readable = true;
		if (cache->fetched == cache->count)
			break;

		/* What directly follows a hole is likely the same hole: forget it, unread. */
		addr_t hole = cache->pages[cache->fetched++].address;
		while (cache->fetched < cache->count &&
		       cache->pages[cache->fetched].address == (hole += PAGE))
			cache->pages[cache->fetched++].address = UINT64_MAX;
	}
}

static struct page *load(struct page_cache *cache, addr_t address)
{
	struct page *page = find(cache, address);

	if (page)
		return page;

	/* A stack is read upward, page after page. */
	const struct page *below = find(cache, address - PAGE);
	size_t pages = below && below->needed ? READ_AHEAD : 1;
	request_range(cache, (struct addr_range){ address, address + pages * PAGE });
	fetch(cache);
	return find(cache, address);
}

static bool read_span(struct page_cache *cache, struct memory_span span)
{
	if (span.size > 2 * (size_t)PAGE)
		mem_prefetch(&cache->memory,
			     (struct addr_range){ span.address, span.address + span.size });

	while (span.size) {
		size_t offset = span.address % PAGE, size = MIN(span.size, PAGE - offset);
		struct page *page = &cache->pages[cache->recent];

		if (cache->recent >= cache->count || page->address != span.address - offset)
			page = load(cache, span.address - offset);
		if (!page)
			return cache->source->read(cache->source, &span, 1) == 1;
		if (!page->readable)
			return false;
		page->needed = true;
		cache->recent = page - cache->pages;

		const uint8_t *bytes = cache->bytes[cache->recent] + offset;
		/* A constant size lets the commonest copy be one instruction. */
		if (size == sizeof(uint64_t))
			memcpy(span.buffer, bytes, sizeof(uint64_t));
		else
			memcpy(span.buffer, bytes, size);
		span = (struct memory_span){ span.address + size, (char *)span.buffer + size,
					     span.size - size };
	}
	return true;
}

static size_t read_spans(struct memory *memory, const struct memory_span *spans, size_t count)
{
	size_t done = 0;

	while (done < count &&
	       read_span(CONTAINER_OF(memory, struct page_cache, memory), spans[done]))
		done++;
	return done;
}

static void prefetch(struct memory *memory, struct addr_range range)
{
	struct page_cache *cache = CONTAINER_OF(memory, struct page_cache, memory);

	request_range(cache, range);
	fetch(cache);
	/* Whether or not it is all read, the next walk will ask for it again. */
	for (addr_t address = range.start - range.start % PAGE; address < range.end;
	     address += PAGE) {
		struct page *page = find(cache, address);

		if (!page)
			break;
		page->needed = true;
	}
}

struct page_cache *page_cache_create(void)
{
	struct page_cache *cache = aligned_alloc(_Alignof(struct page_cache), sizeof *cache);

	if (!cache)
		out_of_memory();
	/* The rest is touched only when needed, and so costs no memory until then. */
	memset(cache, 0, offsetof(struct page_cache, pages));
	cache->memory = (struct memory){ read_spans, prefetch };
	return cache;
}

void page_cache_destroy(struct page_cache *cache)
{
	free(cache);
}

struct memory *page_cache_memory(struct page_cache *cache)
{
	return &cache->memory;
}

void page_cache_reset(struct page_cache *cache, struct memory *source)
{
	for (size_t i = 0; i < cache->count; i++)
		cache->slots[cache->pages[i].slot] = 0;
	cache->source = source;
	cache->count = cache->fetched = cache->phase_start = cache->recent = 0;
}

void page_cache_begin(struct page_cache *cache, const struct page_set *expected,
		      struct addr_range extra)
{
	const struct page_use *next = expected->pages.items;
	size_t left = expected->pages.count;

	/* In rising order, so that neighbours become one transfer. */
	cache->phase_start = cache->count;
	for (; left && next->address < extra.start; left--, next++)
		request(cache, next->address, next->idle + 1);
	request_range(cache, extra);
	for (; left; left--, next++)
		request(cache, next->address, next->idle + 1);
	fetch(cache);
}

static int compare_uses(const void *left, const void *right)
{
	const struct page_use *a = left, *b = right;

	return (a->address > b->address) - (a->address < b->address);
}

void page_cache_end(struct page_cache *cache, struct page_set *expected)
{
	bool sorted = true;
	addr_t previous = 0;

	expected->pages.count = 0;
	for (size_t i = cache->phase_start; i < cache->count && expected->pages.count < SET_MAX;
	     i++) {
		const struct page *page = &cache->pages[i];

		if (!page->readable || (!page->needed && page->idle >= IDLE_MAX))
			continue;
		*VEC_PUSH(expected->pages) =
			(struct page_use){ page->address, page->needed ? 0 : page->idle };
		sorted = sorted && previous < page->address;
		previous = page->address;
	}
	if (!sorted)
		qsort(expected->pages.items, expected->pages.count, sizeof(struct page_use),
		      compare_uses);
}
