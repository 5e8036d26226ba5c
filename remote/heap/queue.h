/* queue.h - the objects that a search of a heap has found and not yet opened, the nearest first. */
#pragma once

#include "base/alloc.h"
#include "base/memory.h"

/* An entry is one word, since millions may wait: an aligned address above a tag. */
enum {
	HEAP_ADDRESS_BITS = 48,
	HEAP_TAG_BITS = 19,
};

static inline uint64_t heap_entry(addr_t address, uint32_t tag)
{
	return address / WORD << HEAP_TAG_BITS | tag;
}

static inline addr_t heap_entry_address(uint64_t entry)
{
	return (entry >> HEAP_TAG_BITS) * WORD;
}

static inline uint32_t heap_entry_tag(uint64_t entry)
{
	return entry % (1 << HEAP_TAG_BITS);
}

struct heap_queue {
	size_t room;       /* for more entries */
	size_t batch_size; /* So many are opened in the order of their addresses, so that a page of
			      the heap is read once for all of them. */
	struct heap_batch *first, *last;
};

/* One that keeps within what CENSUS_BASE_BYTES and CENSUS_HEAP_DIVISOR promise. */
struct heap_queue heap_queue_for(uint64_t heap_size);

/* False if there is no room. */
bool heap_queue_push(struct heap_queue *queue, uint64_t entry);

/* Until it is empty.  `open` may push. */
void heap_queue_drain(struct heap_queue *queue, void (*open)(void *context, uint64_t entry),
		      void *context);
