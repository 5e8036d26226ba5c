#include "remote/heap/resident.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/block_cache.h"
#include "base/guard.h"
#include "remote/heap/malloc.h"
#include "remote/process/procfs.h"
#include "remote/target/live_memory.h"

enum {
	KIB = 1024,
	GUARD_MAX = 64 << 10,
	WINDOW_PAGES = 512,
};

struct splitter {
	struct malloc_visitor visitor;
	const struct space *space;
	struct memory *memory;
	struct resident *own; /* of this process alone */
	VEC(struct addr_range) areas;

	int pagemap;
	uint64_t page_size;
	uint64_t window_start, window[WINDOW_PAGES]; /* some of its entries */
};

/* Without pagemap every page seems to be, and only each mapping's total is right. */
static bool is_present(struct malloc_visitor *visitor, addr_t address)
{
	struct splitter *splitter = CONTAINER_OF(visitor, struct splitter, visitor);
	uint64_t page = address / splitter->page_size, start = page - page % WINDOW_PAGES;

	if (start != splitter->window_start &&
	    pread(splitter->pagemap, splitter->window, sizeof splitter->window,
		  (off_t)(start * sizeof page)) != sizeof splitter->window)
		memset(splitter->window, UINT8_MAX, sizeof splitter->window);
	splitter->window_start = start;
	return splitter->window[page - start] & PAGEMAP_PRESENT;
}

static int64_t resident_in(struct splitter *splitter, struct addr_range range)
{
	int64_t bytes = 0;

	for (addr_t at = range.start; at < range.end;) {
		addr_t next = MIN(roundup(at + 1, splitter->page_size), range.end);

		bytes += is_present(&splitter->visitor, at) ? (int64_t)(next - at) : 0;
		at = next;
	}
	return bytes;
}

static void take_part(struct malloc_visitor *visitor, enum malloc_part part,
		      struct addr_range range)
{
	struct splitter *splitter = CONTAINER_OF(visitor, struct splitter, visitor);
	struct resident *own = splitter->own;
	int64_t bytes = resident_in(splitter, range);
	/* A free chunk keeps its links in its first page. */
	struct addr_range whole_pages = { roundup(range.start + 1, splitter->page_size),
					  range.end - range.end % splitter->page_size };

	if (part == MALLOC_AREA) {
		*VEC_PUSH(splitter->areas) = range;
		own->kinds[RESIDENT_MALLOC_USED] += bytes;
		return;
	}
	own->kinds[RESIDENT_MALLOC_USED] -= bytes;
	own->kinds[RESIDENT_MALLOC_FREE] += bytes;
	own->malloc_free += (int64_t)range_size(range);
	own->returnable += resident_in(splitter, whole_pages);
}

/* A thread's stack, and a fiber's, has a guard just below it. */
static bool is_stack(const struct space *space, const struct mapping *mapping)
{
	const struct mapping *below = space_mapping_at(space, mapping->range.start - 1);

	return !strcmp(mapping->name, "[stack]") ||
	       (below && below->anonymous && !below->readable &&
		range_size(below->range) <= GUARD_MAX);
}

static enum resident_kind kind_of(const struct space *space, const struct mapping *mapping)
{
	if (!mapping)
		return RESIDENT_OTHER;
	if (!mapping->anonymous || mapping->module)
		return RESIDENT_FILES;
	if (mapping->executable)
		return RESIDENT_JIT;
	return is_stack(space, mapping) ? RESIDENT_STACKS : RESIDENT_OTHER;
}

static int64_t malloc_total(const struct resident *resident)
{
	return resident->kinds[RESIDENT_MALLOC_USED] + resident->kinds[RESIDENT_MALLOC_FREE];
}

static int64_t size_in(const char *entry, const char *key)
{
	return KIB * strtoll(proc_status_field(entry, key), NULL, 10);
}

/* Neighbouring mappings of one kind.  A heap that has grown since a fork is in several. */
struct stretch {
	struct addr_range range;
	enum resident_kind kind;
	bool may_be_mallocs, is_break;
	int64_t size;
};

static void add_stretch(struct splitter *splitter, const struct stretch *stretch)
{
	struct resident *own = splitter->own;
	int64_t before = malloc_total(own);

	if (stretch->size && stretch->may_be_mallocs && !own->has_other_malloc)
		malloc_walk(splitter->space, splitter->memory, stretch->range, stretch->is_break,
			    &splitter->visitor);

	/* pagemap also shows pages that were only read, which take no memory. */
	int64_t rest = stretch->size - (malloc_total(own) - before);
	own->kinds[rest < 0 ? RESIDENT_MALLOC_USED : stretch->kind] += rest;
	own->total += stretch->size;
}

/* `entry` is one mapping's lines. */
static struct stretch parse_entry(const struct space *space, const char *entry)
{
	char *end;
	addr_t start = strtoull(entry, &end, 16);
	const struct mapping *mapping = space_mapping_at(space, start);
	enum resident_kind kind = kind_of(space, mapping);

	return (struct stretch){
		{ start, strtoull(end + 1, NULL, 16) },
		kind,
		.may_be_mallocs = mapping && mapping->writable && kind != RESIDENT_FILES,
		.is_break = mapping && !strcmp(mapping->name, "[heap]"),
		.size = size_in(entry, "Rss"),
	};
}

static bool continues(const struct stretch *stretch, const struct stretch *next)
{
	return next->range.start == stretch->range.end && next->kind == stretch->kind &&
	       next->may_be_mallocs == stretch->may_be_mallocs &&
	       next->is_break == stretch->is_break;
}

static void add_mappings(struct splitter *splitter, char *smaps)
{
	struct stretch stretch = { 0 };

	/* Each mapping's lines end with its flags. */
	for (char *flags; (flags = strstr(smaps, "\nVmFlags:"));
	     smaps = strchrnul(flags + 1, '\n')) {
		*flags = '\0';

		struct stretch next = parse_entry(splitter->space, smaps);
		splitter->own->proportional += size_in(smaps, "Pss");
		if (next.kind != RESIDENT_FILES)
			splitter->own->shared += size_in(smaps, "Shared_Dirty");
		if (continues(&stretch, &next)) {
			stretch.range.end = next.range.end;
			stretch.size += next.size;
		} else {
			add_stretch(splitter, &stretch);
			stretch = next;
		}
	}
	add_stretch(splitter, &stretch);
}

/* Returns how much of `wanted` there was. */
static int64_t take(struct resident *own, enum resident_kind kind, uint64_t wanted)
{
	int64_t taken = (int64_t)MIN(wanted, (uint64_t)MAX(own->kinds[kind], 0));

	own->kinds[kind] -= taken;
	return taken;
}

static bool is_in_malloc(const struct splitter *splitter, addr_t address)
{
	for (size_t i = 0; i < splitter->areas.count; i++)
		if (range_contains(splitter->areas.items[i], address))
			return true;
	return false;
}

/* An object's size also counts room that it has never touched.  So the VM gets no more than is
 * resident where its objects lie. */
static void move_to_vm(const struct splitter *splitter, const struct census *heap)
{
	struct resident *own = splitter->own;
	uint64_t all = heap->bytes - MIN(heap->stack_bytes, heap->bytes);
	uint64_t owned = all - MIN(heap->store.used_bytes, all);
	uint64_t store = heap->store.used_bytes + heap->store.free_bytes;
	enum resident_kind malloc = own->has_other_malloc ? RESIDENT_OTHER : RESIDENT_MALLOC_USED;
	enum resident_kind home =
		is_in_malloc(splitter, heap->store.address) ? malloc : RESIDENT_OTHER;
	int64_t in_store = take(own, home, store);

	/* Before Linux 6.7, a stack and the mapping above it become one. */
	if (home == RESIDENT_OTHER)
		in_store += take(own, RESIDENT_STACKS, store - (uint64_t)in_store);

	int64_t free_slots = MAX(in_store - (int64_t)heap->store.used_bytes, 0);
	int64_t objects = in_store - free_slots + take(own, malloc, owned);
	/* What the program uses has been touched, while garbage may be room that never was. */
	int64_t live = MIN(objects, (int64_t)(all - MIN(heap->garbage_bytes, all)));

	own->kinds[RESIDENT_LIVE] += live;
	own->kinds[RESIDENT_GARBAGE] += objects - live;
	own->kinds[RESIDENT_FREE_SLOTS] += free_slots;
}

/* Free chunks may have been counted twice, or beside a heap that was not walked to its end. */
static void settle_malloc(struct resident *own)
{
	int64_t lack = MAX(-own->kinds[RESIDENT_MALLOC_USED], 0);

	own->kinds[RESIDENT_MALLOC_USED] += lack;
	own->kinds[RESIDENT_MALLOC_FREE] -= lack;
	own->returnable = MIN(own->returnable, own->kinds[RESIDENT_MALLOC_FREE]);
}

static void add_to(struct resident *sum, const struct resident *own)
{
	for (size_t kind = 0; kind < RESIDENT_KIND_COUNT; kind++)
		sum->kinds[kind] += own->kinds[kind];
	sum->total += own->total;
	sum->shared += own->shared;
	sum->proportional += own->proportional;
	sum->malloc_free += own->malloc_free;
	sum->returnable += own->returnable;
	sum->has_other_malloc |= own->has_other_malloc;
	sum->processes++;
}

void resident_add(struct resident *sum, const struct space *space, const struct census *heaps,
		  size_t count)
{
	AUTO(free) char *smaps = space->live ? proc_read_file("%d/smaps", space->tid) : NULL;

	if (!smaps)
		return;

	AUTO(block_cache_destroy) struct block_cache *blocks = block_cache_create(space->memory);
	AUTO(close) int pagemap = proc_open("%d/pagemap", space->tid);
	struct resident own = { .has_other_malloc = !malloc_is_glibcs(space) };
	struct splitter splitter = {
		{ take_part, is_present },  space,
		block_cache_memory(blocks), &own,
		.pagemap = pagemap,         .page_size = (uint64_t)getpagesize(),
		.window_start = UINT64_MAX,
	};

	add_mappings(&splitter, smaps);
	settle_malloc(&own);
	for (size_t i = 0; i < count; i++)
		move_to_vm(&splitter, &heaps[i]);
	free(splitter.areas.items);
	if (own.total)
		add_to(sum, &own);
}
