#include "remote/heap/queue.h"

enum {
	BASE_BYTES = 16 << 20,
	HEAP_DIVISOR = 6,

	/* Within a region, an entry's low half says all.  A vector may be half empty. */
	ENTRY_BYTES_MAX = 2 * sizeof(uint32_t),
	REGION_PLACES = 1 << (32 - HEAP_TAG_BITS),
	WORD_BITS = 64,
};

/* The entries that have the same high half. */
struct region {
	uint64_t high;
	VEC(uint32_t) lows;
};

size_t heap_queue_room_for(uint64_t heap_size)
{
	return (BASE_BYTES + heap_size / HEAP_DIVISOR) / ENTRY_BYTES_MAX;
}

void heap_queue_init(struct heap_queue *queue, size_t room)
{
	*queue = (struct heap_queue){ room, .regions = TABLE_OF(struct region, lows) };
}

bool heap_queue_push(struct heap_queue *queue, uint64_t entry)
{
	uint64_t high = entry >> 32;
	uint32_t *guess = &queue->guesses[high % ARRAY_SIZE(queue->guesses)];

	if (!queue->room)
		return false;
	queue->room--;

	struct region *region = table_get_guessed(&queue->regions, high, guess);
	if (!region)
		region = table_at(&queue->regions, table_add(&queue->regions, &high));
	*VEC_PUSH(region->lows) = (uint32_t)entry;
	return true;
}

/* No two entries have one address, so putting each in its place sorts them. */
static void open_region(const struct region *region, heap_opener *open, void *context)
{
	uint64_t is_taken[REGION_PLACES / WORD_BITS] = { 0 };
	uint32_t lows[REGION_PLACES];

	for (size_t i = 0; i < region->lows.count; i++) {
		uint32_t place = region->lows.items[i] >> HEAP_TAG_BITS;

		lows[place] = region->lows.items[i];
		is_taken[place / WORD_BITS] |= UINT64_C(1) << place % WORD_BITS;
	}
	for (size_t word = 0; word < ARRAY_SIZE(is_taken); word++)
		for (uint64_t left = is_taken[word]; left; left &= left - 1)
			open(context,
			     region->high << 32 |
				     lows[word * WORD_BITS + (size_t)__builtin_ctzll(left)]);
}

void heap_queue_drain(struct heap_queue *queue, heap_opener *open, void *context)
{
	while (!heap_queue_is_empty(queue)) {
		struct table level = queue->regions;
		struct region *regions = table_at(&level, 1);

		queue->regions = TABLE_OF(struct region, lows);
		qsort(regions, level.count, sizeof *regions, compare_first_words);
		for (size_t i = 0; i < level.count; i++) {
			open_region(&regions[i], open, context);
			queue->room += regions[i].lows.count;
			free(regions[i].lows.items);
		}
		table_deinit(&level);
	}
}
