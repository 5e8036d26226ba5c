/* queue.h - the objects that a search of a heap has found and not yet opened, the nearest first. */
#pragma once

#include "base/alloc.h"
#include "base/memory.h"
#include "base/table.h"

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

/* Objects at the same distance are opened in the order of their addresses, so that a page of the
 * heap is read once for all of them. */
struct heap_queue {
	size_t room;            /* for more entries */
	struct table regions;   /* of the next distance */
	uint32_t guesses[4096]; /* of a region's id, by its address */
};

static inline bool heap_queue_is_empty(const struct heap_queue *queue)
{
	return !queue->regions.count;
}

/* So many entries keep within what CENSUS_BASE_BYTES and CENSUS_HEAP_DIVISOR promise. */
size_t heap_queue_room_for(uint64_t heap_size);

/* An empty queue owns nothing. */
void heap_queue_init(struct heap_queue *queue, size_t room);

/* False if there is no room.  The address must not be waiting already. */
bool heap_queue_push(struct heap_queue *queue, uint64_t entry);

typedef void heap_opener(void *context, uint64_t entry);

/* Until it is empty.  `open` may push. */
void heap_queue_drain(struct heap_queue *queue, heap_opener *open, void *context);
