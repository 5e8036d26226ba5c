#include "remote/heap/queue.h"

#include <sys/param.h>

enum {
	BASE_BYTES = 16 << 20,
	HEAP_DIVISOR = 6,
	BATCH_MIN = 64 << 10,
	BATCH_MAX_DIVISOR = 512,
};

struct heap_batch {
	struct heap_batch *next;
	VEC(uint64_t) entries;
};

struct heap_queue heap_queue_for(uint64_t heap_size)
{
	return (struct heap_queue){
		.room = (BASE_BYTES + heap_size / HEAP_DIVISOR) / sizeof(uint64_t),
		.batch_size = MAX(heap_size / BATCH_MAX_DIVISOR, (uint64_t)BATCH_MIN),
	};
}

bool heap_queue_push(struct heap_queue *queue, uint64_t entry)
{
	if (!queue->room)
		return false;
	queue->room--;
	if (!queue->first || queue->last->entries.count == queue->batch_size) {
		struct heap_batch **end = queue->first ? &queue->last->next : &queue->first;

		queue->last = *end = xcalloc(1, sizeof **end);
	}
	*VEC_PUSH(queue->last->entries) = entry;
	return true;
}

void heap_queue_drain(struct heap_queue *queue, void (*open)(void *context, uint64_t entry),
		      void *context)
{
	while (queue->first) {
		struct heap_batch *batch = queue->first;

		queue->first = batch->next;
		VEC_SORT(batch->entries, compare_first_words);
		for (size_t i = 0; i < batch->entries.count; i++)
			open(context, batch->entries.items[i]);
		queue->room += batch->entries.count;
		free(batch->entries.items);
		free(batch);
	}
}
