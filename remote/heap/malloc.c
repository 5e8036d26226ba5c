#include "remote/heap/malloc.h"

#include <sys/param.h>

enum {
	/* Flags in a chunk's size. */
	PREVIOUS_IN_USE = 1,
	IS_MAPPED = 2,
	FLAGS = 7,

	ALIGNMENT = 16,
	CHUNK_MIN = 32,
	THREAD_HEAP_SIZE = 64 << 20, /* and alignment */

	/* An arena has this many lists of small free chunks, just before the address of its top. */
	FAST_BINS = 10,
	ARENA_TOP = 96,
	LINK_KEY_SHIFT = 12,
};

struct chunk {
	uint64_t previous_size, size;
};

struct thread_heap {
	addr_t arena, previous;
	uint64_t size, writable_size;
};

/* Of the heap's header, and of the arena that follows it in the first heap, by version. */
static const uint16_t header_sizes[] = { 32, 48 };
static const uint16_t arena_sizes[] = { 2200, 2192, 2120 };

struct walker {
	const struct space *space;
	struct memory *memory;
	struct malloc_visitor *visitor;
};

static uint64_t size_word(const struct walker *walker, addr_t chunk)
{
	return mem_pointer(walker->memory, chunk + offsetof(struct chunk, size));
}

static bool fits(uint64_t word, addr_t chunk, addr_t end)
{
	uint64_t size = word & ~(uint64_t)FLAGS;

	return size >= CHUNK_MIN && size % ALIGNMENT == 0 && !(word & IS_MAPPED) && chunk < end &&
	       size <= end - chunk;
}

static void visit(const struct walker *walker, enum malloc_part part, addr_t start, uint64_t size)
{
	walker->visitor->visit(walker->visitor, part, (struct addr_range){ start, start + size });
}

/* Returns the top chunk, or 0 if the walk did not come to that.  What lies behind a chunk that was
 * being changed is left out, and so is not taken for memory in use. */
static addr_t walk_heap(const struct walker *walker, addr_t start, addr_t first, addr_t end)
{
	uint64_t word = size_word(walker, first);
	addr_t chunk = first, top = 0;

	while (!top && fits(word, chunk, end)) {
		uint64_t size = word & ~(uint64_t)FLAGS;

		top = chunk + size == end ? chunk : 0;
		word = top ? 0 : size_word(walker, chunk + size);
		if (!(word & PREVIOUS_IN_USE))
			visit(walker, MALLOC_FREE, chunk, size);
		chunk += size;
	}
	if (chunk != first)
		visit(walker, MALLOC_AREA, start, chunk - start);
	return top;
}

/* These chunks are free, but look used to their neighbours.  Since glibc 2.32 a link is mixed with
 * its own address. */
static void walk_fast_bins(const struct walker *walker, addr_t top_field)
{
	uint64_t left = space_writable_size(walker->space) / CHUNK_MIN;

	for (size_t bin = 0; bin < FAST_BINS; bin++) {
		addr_t chunk = mem_pointer(walker->memory, top_field - (FAST_BINS - bin) * WORD);
		uint64_t size = CHUNK_MIN + bin * ALIGNMENT;
		addr_t marked = 0;

		for (uint64_t count = 1; left && chunk && chunk != marked &&
					 (size_word(walker, chunk) & ~(uint64_t)FLAGS) == size;
		     count++, left--) {
			addr_t field = chunk + sizeof(struct chunk);
			addr_t link = mem_pointer(walker->memory, field);
			addr_t unmixed = link ^ field >> LINK_KEY_SHIFT;

			visit(walker, MALLOC_FREE, chunk, size);
			/* A list that changes under us may lead in a circle. */
			marked = powerof2(count) ? chunk : marked;
			chunk = link && unmixed % ALIGNMENT == 0 ? unmixed : link;
		}
	}
}

static bool is_glibc(const struct module *module)
{
	struct symbol symbol;

	return image_find_symbol(module->image, "gnu_get_libc_version", &symbol);
}

/* The main arena is in the C library's data, and has the top's address before all its lists do. */
static void walk_main_fast_bins(const struct walker *walker, addr_t top)
{
	for (size_t i = 0; i < walker->space->mappings.count; i++) {
		const struct mapping *mapping = &walker->space->mappings.items[i];

		if (!mapping->writable || !mapping->module || !is_glibc(mapping->module))
			continue;
		for (addr_t at = mapping->range.start; at < mapping->range.end; at += WORD) {
			if (mem_pointer(walker->memory, at) == top) {
				walk_fast_bins(walker, at);
				return;
			}
		}
	}
}

static addr_t first_chunk(const struct walker *walker, addr_t start, const struct thread_heap *heap)
{
	bool has_arena = heap->arena - start < THREAD_HEAP_SIZE;
	const uint16_t *sizes = has_arena ? arena_sizes : header_sizes;
	size_t count = has_arena ? ARRAY_SIZE(arena_sizes) : ARRAY_SIZE(header_sizes);

	for (size_t i = 0; i < count; i++) {
		addr_t chunk = roundup((has_arena ? heap->arena : start) + sizes[i], ALIGNMENT);
		uint64_t word = size_word(walker, chunk);

		if (word & PREVIOUS_IN_USE && fits(word, chunk, start + heap->size))
			return chunk;
	}
	return 0;
}

/* These return the size of what starts there, or 0 if it is no such thing. */

static uint64_t walk_thread_heap(const struct walker *walker, addr_t start, addr_t end)
{
	struct thread_heap heap;

	if (start % THREAD_HEAP_SIZE || !mem_read(walker->memory, start, &heap, sizeof heap) ||
	    !heap.arena || heap.arena % THREAD_HEAP_SIZE >= PAGE ||
	    heap.size > MIN(heap.writable_size, end - start) || heap.size % PAGE)
		return 0;

	addr_t first = first_chunk(walker, start, &heap);
	if (!first)
		return 0;
	walk_heap(walker, start, first, start + heap.size);
	if (!heap.previous)
		walk_fast_bins(walker, heap.arena + ARENA_TOP);
	return heap.size;
}

/* Past the cache, which would fetch the pages around it. */
static uint64_t walk_mapped_chunk(const struct walker *walker, addr_t start, addr_t end)
{
	struct chunk chunk;

	if (!mem_read(walker->space->memory, start, &chunk, sizeof chunk) || chunk.previous_size ||
	    chunk.size % PAGE != IS_MAPPED || chunk.size - IS_MAPPED > end - start)
		return 0;
	visit(walker, MALLOC_AREA, start, chunk.size - IS_MAPPED);
	return chunk.size - IS_MAPPED;
}

void malloc_walk(const struct space *space, struct memory *memory, struct addr_range mapping,
		 bool is_break, struct malloc_visitor *visitor)
{
	const struct walker walker = { space, memory, visitor };

	if (is_break) {
		addr_t top = walk_heap(&walker, mapping.start, mapping.start, mapping.end);

		if (top)
			walk_main_fast_bins(&walker, top);
		return;
	}
	/* The kernel joins neighbours into one mapping, so either may start at any page. */
	for (addr_t at = mapping.start; at < mapping.end;) {
		uint64_t size = 0;

		if (visitor->is_present(visitor, at))
			size = walk_thread_heap(&walker, at, mapping.end)
				       ?: walk_mapped_chunk(&walker, at, mapping.end);
		at += size ? size : PAGE;
	}
}

bool malloc_is_glibcs(const struct space *space)
{
	bool has_glibc = false;
	struct symbol symbol;

	for (size_t i = 0; i < space->modules.count; i++) {
		const struct module *module = space->modules.items[i];

		/* The dynamic linker once had a malloc for its own start, but never posix_memalign.
		 */
		if (is_glibc(module))
			has_glibc = true;
		else if (image_find_symbol(module->image, "posix_memalign", &symbol))
			return false;
	}
	return has_glibc;
}
