#include "remote/heap_scan.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/guard.h"
#include "remote/target/live_memory.h"

enum {
	BLOCK = 256 << 10,
	PAGEMAP_BATCH = 4096,
	GUARD_MAX = 64 << 10,
};

#define BYTES_MAX ((uint64_t)HEAP_SCAN_GIGABYTES_MAX << 30)

struct pass {
	struct memory *memory;
	struct heap_scan *scan;
	struct task_listing *listing;
	const struct live_memory *live; /* NULL for a core file */
	size_t page_size;
	uint8_t *bytes;
	uint64_t bytes_read;
};

static bool is_guarded(const struct space *space, size_t index)
{
	const struct mapping *mappings = space->mappings.items;

	if (!index || index >= space->mappings.count)
		return false;

	const struct mapping *guard = &mappings[index - 1];
	return !guard->readable && guard->range.end == mappings[index].range.start &&
	       range_size(guard->range) <= GUARD_MAX;
}

static bool are_twins(const struct space *space, size_t index, size_t other)
{
	const struct mapping *mappings = space->mappings.items;

	return is_guarded(space, index) && is_guarded(space, other) &&
	       range_size(mappings[index].range) == range_size(mappings[other].range);
}

/* Stacks of one size follow each other, each behind its guard page. */
static bool is_pooled_stack(const struct space *space, size_t index)
{
	return are_twins(space, index, index + 2) ||
	       (index > 1 && are_twins(space, index, index - 2));
}

static int compare_sizes(const void *left, const void *right)
{
	addr_t a = range_size(*(const struct addr_range *)left);
	addr_t b = range_size(*(const struct addr_range *)right);

	return (a > b) - (a < b);
}

static void read_range(struct pass *pass, struct addr_range range)
{
	for (addr_t start = range.start; start < range.end && pass->bytes_read < BYTES_MAX;
	     start += BLOCK) {
		size_t size = MIN(range.end - start, (addr_t)BLOCK);
		size_t with_overlap = MIN(range.end - start, size + HEAP_SCAN_OVERLAP);

		task_listing_pause(pass->listing);
		memset(pass->bytes + size, 0, HEAP_SCAN_OVERLAP);
		pass->bytes_read += size;

		bool is_read = mem_read(pass->memory, start, pass->bytes, with_overlap);
		if (is_read)
			pass->scan->look(pass->scan, start, pass->bytes, size);
	}
}

/* To read a page that does not exist would make the kernel build page tables for it. */
static void read_existing(struct pass *pass, struct addr_range range)
{
	uint64_t entries[PAGEMAP_BATCH];
	size_t count = range_size(range) / pass->page_size;

	task_listing_pause(pass->listing);
	if (!pass->live || !live_memory_read_pagemap(pass->live, range.start, entries, count)) {
		read_range(pass, range);
		return;
	}
	for (size_t first = 0; first < count;) {
		size_t end = first;

		while (end < count && entries[end] & (PAGEMAP_PRESENT | PAGEMAP_SWAPPED))
			end++;
		read_range(pass, (struct addr_range){ range.start + first * pass->page_size,
						      range.start + end * pass->page_size });
		first = end + 1;
	}
}

static void read_mapping(struct pass *pass, struct addr_range mapping)
{
	addr_t step = PAGEMAP_BATCH * pass->page_size;

	for (addr_t start = mapping.start; start < mapping.end && pass->bytes_read < BYTES_MAX;
	     start += MIN(step, mapping.end - start))
		read_existing(pass,
			      (struct addr_range){ start, start + MIN(step, mapping.end - start) });
}

void heap_scan_run(const struct space *space, struct heap_scan *scan, struct task_listing *listing)
{
	AUTO(free) struct addr_range *ranges = xcalloc(space->mappings.count + 1, sizeof *ranges);
	AUTO(free) uint8_t *bytes = xmalloc(BLOCK + HEAP_SCAN_OVERLAP);
	struct pass pass = { space->memory,         scan,          listing, space->live,
			     (size_t)getpagesize(), .bytes = bytes };
	size_t count = 0;

	for (size_t i = 0; i < space->mappings.count; i++) {
		const struct mapping *mapping = &space->mappings.items[i];
		bool may_be_heap = mapping->anonymous && mapping->readable && mapping->writable;

		if (may_be_heap && !is_pooled_stack(space, i))
			ranges[count++] = mapping->range;
	}
	qsort(ranges, count, sizeof *ranges, compare_sizes);
	for (size_t i = 0; i < count; i++)
		read_mapping(&pass, ranges[i]);
	listing->is_cut |= pass.bytes_read >= BYTES_MAX;
}
