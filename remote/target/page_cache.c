#include "remote/target/page_cache.h"

#include <limits.h>
#include <string.h>
#include <sys/param.h>

enum {
	PARTS = 16,
	PART = PAGE / PARTS,
	PAGES_MAX = 2048,
	RANGE_PAGES_MAX = PAGES_MAX / 2,
	SPANS_MAX = 256,
	HINTS = 64,

	/* A miss also brings its surroundings.  A stack is read upward, page after page. */
	MISS_SIZE = 1024,
	READ_AHEAD = 4 * PAGE,

	/* Work moves between a few places, so a page is worth fetching for a few more samples. */
	RECENT_IDLE_MAX = 3,
	/* A copy cannot fetch later, so it takes rare pages too.  Each costs about a microsecond.
	 */
	RARE_IDLE_MAX = 1000,
	RARE_PAGES_MAX = 24,
};

/* A number outside these bounds is no address, which is known without asking the target. */
#define ADDRESSES ((struct addr_range){ PAGE, UINT64_C(1) << 60 })

/* The masks have a bit for each part. */
struct page {
	addr_t address;
	uint16_t slot; /* of its bytes */
	uint16_t present;
	uint16_t needed, given; /* in this phase */
	bool is_stack, unreadable;
};

struct page_cache {
	struct memory memory;
	struct memory *source;
	bool frozen, missed;
	bool overflowed; /* some read found no room, and went past the cache */
	size_t count;
	uint16_t hints[HINTS];    /* by a page's number, the index at which it was last found */
	struct page_set next_set; /* room for page_cache_end() to work in */

	size_t span_count; /* requested, but not read yet */
	struct memory_span spans[SPANS_MAX];
	struct page pages[PAGES_MAX]; /* by address */
	_Alignas(64) uint8_t bytes[PAGES_MAX][PAGE];
};

static addr_t page_of(addr_t address)
{
	return address - address % PAGE;
}

static uint16_t *hint_for(struct page_cache *cache, addr_t address)
{
	return &cache->hints[address / PAGE % HINTS];
}

static uint16_t parts_from_to(unsigned first, unsigned last)
{
	return (uint16_t)((2u << last) - (1u << first));
}

/* `range` must overlap the page. */
static uint16_t parts_in(struct addr_range range, addr_t page)
{
	addr_t first = MAX(range.start, page) - page;
	addr_t last = MIN(range.end - page, (addr_t)PAGE) - 1;

	return parts_from_to(first / PART, last / PART);
}

/* A second range costs the kernel as much as 3 KB more of the first. */
static uint16_t with_gaps_filled(uint16_t parts)
{
	unsigned first = (unsigned)__builtin_ctz(parts);
	unsigned last = (unsigned)(sizeof(unsigned) * CHAR_BIT - 1 - __builtin_clz(parts));

	return parts_from_to(first, last);
}

/* The index of the page, or of the first one above it. */
static size_t index_of(const struct page_cache *cache, addr_t address)
{
	size_t low = 0, high = cache->count;

	/* Pages are mostly added in rising order. */
	if (!high || cache->pages[high - 1].address < address)
		return high;
	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (cache->pages[middle].address < address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct page *find(struct page_cache *cache, addr_t address)
{
	size_t index = index_of(cache, address);
	bool is_there = index < cache->count && cache->pages[index].address == address;

	return is_there ? &cache->pages[index] : NULL;
}

/* Valid until a page is next added.  NULL if the cache is full. */
static struct page *find_or_add(struct page_cache *cache, addr_t address)
{
	size_t index = index_of(cache, address);
	struct page *page = &cache->pages[index];

	if (index < cache->count && page->address == address)
		return page;
	if (cache->count == PAGES_MAX) {
		cache->overflowed = true;
		return NULL;
	}
	if (index < cache->count)
		memmove(page + 1, page, (cache->count - index) * sizeof *page);
	*page = (struct page){ .address = address, .slot = (uint16_t)cache->count };
	cache->count++;
	return page;
}

static struct addr_range range_of(const struct memory_span *span)
{
	return (struct addr_range){ span->address, span->address + span->size };
}

static struct page *take_back(struct page_cache *cache, const struct memory_span *span)
{
	struct page *page = find(cache, page_of(span->address));

	page->present &= ~parts_in(range_of(span), page->address);
	return page;
}

/* Returns how many spans it has dealt with, the first of which could not be read. */
static size_t pass_hole(struct page_cache *cache, const struct memory_span *spans, size_t count)
{
	size_t passed = 1;

	take_back(cache, spans)->unreadable = true;
	/* What directly follows a hole is likely the same hole, so it is left unread. */
	while (passed < count && spans[passed].address == range_of(&spans[passed - 1]).end) {
		take_back(cache, &spans[passed]);
		passed++;
	}
	return passed;
}

static void fetch(struct page_cache *cache)
{
	size_t count = cache->span_count, done = 0;

	while (done < count) {
		done += cache->source->read(cache->source, cache->spans + done, count - done);
		if (done < count)
			done += pass_hole(cache, cache->spans + done, count - done);
	}
	cache->span_count = 0;
}

/* What is present is never read again, since it may belong to an earlier moment. */
static void request_parts(struct page_cache *cache, struct page *page, uint16_t parts)
{
	unsigned missing = parts & ~page->present;

	while (missing && !page->unreadable) {
		unsigned first = (unsigned)__builtin_ctz(missing);
		unsigned length = (unsigned)__builtin_ctz(~(missing >> first));
		uint16_t run = parts_from_to(first, first + length - 1);
		size_t offset = (size_t)first * PART;

		if (cache->span_count == SPANS_MAX)
			fetch(cache);
		cache->spans[cache->span_count] =
			(struct memory_span){ page->address + offset,
					      cache->bytes[page->slot] + offset,
					      (size_t)length * PART };
		cache->span_count++;
		page->present |= run;
		missing &= ~run;
	}
}

enum purpose {
	FOR_A_READ,
	FOR_THE_CALLER, /* the range that a phase is given */
	FOR_A_STACK,
};

static void request_range(struct page_cache *cache, struct addr_range range, enum purpose purpose)
{
	range.start = MAX(range.start, ADDRESSES.start);
	if (range.start >= range.end || range.end > ADDRESSES.end)
		return;

	addr_t first = page_of(range.start);
	addr_t end = MIN(range.end, first + (addr_t)RANGE_PAGES_MAX * PAGE);
	for (addr_t address = first; address < end; address += PAGE) {
		struct page *page = find_or_add(cache, address);
		uint16_t parts = parts_in(range, address);

		if (!page)
			return;
		if (!cache->frozen)
			request_parts(cache, page, parts);
		if (purpose == FOR_THE_CALLER)
			page->given |= parts;
		if (purpose == FOR_A_STACK) {
			page->needed |= parts;
			page->is_stack = true;
		}
	}
}

static void fetch_around(struct page_cache *cache, struct addr_range range)
{
	const struct page *below = find(cache, page_of(range.start) - PAGE);
	bool goes_upward = range.start % PAGE < MISS_SIZE && below && below->needed >> (PARTS - 1);

	range.start -= range.start % MISS_SIZE;
	range.end = roundup(range.end, MISS_SIZE);
	if (goes_upward)
		range.end = MAX(range.end, range.start + READ_AHEAD);
	request_range(cache, range, FOR_A_READ);
	fetch(cache);
}

static bool has_parts(const struct page *page, uint16_t parts)
{
	return page && (page->present & parts) == parts;
}

/* The slow way to the start of `range`.  Its page is noted as needed even if it cannot be had. */
static struct page *load(struct page_cache *cache, struct addr_range range)
{
	addr_t address = page_of(range.start);
	uint16_t parts = parts_in(range, address);
	struct page *page = find_or_add(cache, address);
	bool is_lacking = !has_parts(page, parts) && !(page && page->unreadable);

	if (is_lacking && cache->frozen) {
		cache->missed = true;
	} else if (is_lacking) {
		fetch_around(cache, range);
		page = find(cache, address);
	}
	if (page) {
		page->needed |= parts;
		*hint_for(cache, address) = (uint16_t)(page - cache->pages);
	}
	return page;
}

static bool read_span(struct page_cache *cache, struct memory_span span)
{
	if (cache->missed || !range_contains(ADDRESSES, span.address) ||
	    span.size > ADDRESSES.end - span.address)
		return false;

	while (span.size) {
		size_t offset = span.address % PAGE, size = MIN(span.size, PAGE - offset);
		uint16_t parts = parts_from_to(offset / PART, (offset + size - 1) / PART);
		size_t hint = *hint_for(cache, span.address);
		struct page *page = &cache->pages[hint];
		bool is_found = hint < cache->count && page->address == span.address - offset;

		if (!is_found || !has_parts(page, parts))
			page = load(cache, range_of(&span));
		if (!page && !cache->frozen)
			return cache->source->read(cache->source, &span, 1) == 1;
		if (!has_parts(page, parts))
			return false;
		page->needed |= parts;

		const uint8_t *bytes = cache->bytes[page->slot] + offset;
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
	struct page_cache *cache = CONTAINER_OF(memory, struct page_cache, memory);

	for (size_t done = 0; done < count; done++)
		if (!read_span(cache, spans[done]))
			return done;
	return count;
}

static void prefetch(struct memory *memory, struct addr_range range)
{
	struct page_cache *cache = CONTAINER_OF(memory, struct page_cache, memory);

	request_range(cache, range, FOR_A_STACK);
	fetch(cache);
}

struct page_cache *page_cache_create(void)
{
	struct page_cache *cache = aligned_alloc(_Alignof(struct page_cache), sizeof *cache);

	if (!cache)
		out_of_memory();
	/* The rest is touched only when needed, and so costs no memory until then. */
	memset(cache, 0, offsetof(struct page_cache, spans));
	cache->memory = (struct memory){ .read = read_spans, .prefetch = prefetch };
	return cache;
}

void page_cache_destroy(struct page_cache *cache)
{
	if (cache)
		free(cache->next_set.pages.items);
	free(cache);
}

struct memory *page_cache_memory(struct page_cache *cache)
{
	return &cache->memory;
}

void page_cache_reset(struct page_cache *cache, struct memory *source)
{
	cache->source = source;
	cache->count = 0;
	cache->frozen = cache->missed = cache->overflowed = false;
}

static void request_uses(struct page_cache *cache, const struct page_use *uses, size_t count,
			 unsigned idle_max)
{
	for (size_t i = 0; i < count; i++) {
		if (uses[i].idle > idle_max)
			continue;

		struct page *page = find_or_add(cache, uses[i].address);
		if (page)
			request_parts(cache, page, uses[i].parts);
	}
}

static void begin(struct page_cache *cache, const struct page_set *set, struct addr_range given,
		  unsigned idle_max)
{
	const struct page_use *uses = set->pages.items;
	size_t below = 0;

	cache->frozen = cache->missed = false;
	for (size_t i = 0; i < cache->count; i++) {
		cache->pages[i].needed = cache->pages[i].given = 0;
		cache->pages[i].is_stack = false;
	}

	/* In rising order, so that neighbours become one range. */
	while (below < set->pages.count && uses[below].address < given.start)
		below++;
	request_uses(cache, uses, below, idle_max);
	request_range(cache, given, FOR_THE_CALLER);
	if (below < set->pages.count)
		request_uses(cache, uses + below, set->pages.count - below, idle_max);
	fetch(cache);
}

void page_cache_begin(struct page_cache *cache, const struct page_set *set, struct addr_range given)
{
	begin(cache, set, given, RECENT_IDLE_MAX);
}

void page_cache_begin_copy(struct page_cache *cache, const struct page_set *set,
			   struct addr_range given)
{
	begin(cache, set, given, RARE_IDLE_MAX);
}

void page_cache_freeze(struct page_cache *cache)
{
	cache->frozen = true;
}

bool page_cache_has_missed(const struct page_cache *cache)
{
	return cache->missed;
}

static void keep_unused(struct page_set *set, struct page_use use)
{
	unsigned idle_max = use.is_stack ? RECENT_IDLE_MAX : RARE_IDLE_MAX;

	use.idle++;
	if (use.idle <= idle_max)
		*VEC_PUSH(set->pages) = use;
}

/* Halves the age limit until few enough rare pages are left. */
static void drop_rarest(struct page_set *set)
{
	struct page_use *uses = set->pages.items;

	for (unsigned idle_max = RARE_IDLE_MAX;; idle_max /= 2) {
		size_t kept = 0, rare = 0;

		for (size_t i = 0; i < set->pages.count; i++) {
			if (uses[i].idle > idle_max)
				continue;
			if (uses[i].idle > RECENT_IDLE_MAX)
				rare++;
			uses[kept++] = uses[i];
		}
		set->pages.count = kept;
		if (rare <= RARE_PAGES_MAX)
			return;
	}
}

bool page_cache_end(struct page_cache *cache, struct page_set *set)
{
	struct page_set next = cache->next_set;
	const struct page_use *old = set->pages.items;
	bool was_foreseen = !cache->overflowed;
	size_t passed = 0;

	next.pages.count = 0;
	for (const struct page *page = cache->pages; page < cache->pages + cache->count; page++) {
		uint16_t needed = page->needed & ~page->given, known = 0;

		if (!needed)
			continue;
		for (; passed < set->pages.count && old[passed].address <= page->address;
		     passed++) {
			if (old[passed].address == page->address)
				known = old[passed].parts;
			else
				keep_unused(&next, old[passed]);
		}
		if (needed & ~known && !page->is_stack)
			was_foreseen = false;
		if (!page->unreadable)
			*VEC_PUSH(next.pages) =
				(struct page_use){ page->address, with_gaps_filled(needed | known),
						   .is_stack = page->is_stack };
	}
	for (; passed < set->pages.count; passed++)
		keep_unused(&next, old[passed]);
	drop_rarest(&next);

	set->pages.count = 0;
	for (size_t i = 0; i < next.pages.count; i++)
		*VEC_PUSH(set->pages) = next.pages.items[i];
	cache->next_set = next;
	return was_foreseen;
}
