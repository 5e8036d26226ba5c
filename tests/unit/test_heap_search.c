/* The queue of a search through a heap, the cache that it reads through, and malloc's chunks. */
#include "tests/unit/unit.h"

#include "base/block_cache.h"
#include "remote/heap/malloc.h"
#include "remote/heap/queue.h"

enum {
	OBJECTS = 20000,
	SPREAD = 1 << 22, /* places that an object may have; a power of two */
	FAN_OUT = 7,
};

/* Object n holds the objects from FAN_OUT * n + 1 on.  An entry's tag is its object's number. */
struct tree {
	struct heap_queue queue;
	size_t opened, depth;
	addr_t last_address;
};

/* An odd factor gives each object a place of its own. */
static addr_t address_of(uint32_t object)
{
	return (UINT64_C(1) << 46) + (uint64_t)object * 2654435761u % SPREAD * WORD;
}

static size_t depth_of(uint32_t object)
{
	size_t depth = 0;

	for (; object; object = (object - 1) / FAN_OUT)
		depth++;
	return depth;
}

static void open_object(void *context, uint64_t entry)
{
	struct tree *tree = context;
	uint32_t object = heap_entry_tag(entry);

	assert_int_equal(heap_entry_address(entry), address_of(object));
	if (depth_of(object) == tree->depth)
		assert_true(address_of(object) > tree->last_address);
	else
		assert_int_equal(depth_of(object), tree->depth + 1);
	tree->depth = depth_of(object);
	tree->last_address = address_of(object);
	tree->opened++;
	for (uint32_t held = FAN_OUT * object + 1; held <= FAN_OUT * (object + 1) && held < OBJECTS;
	     held++)
		assert_true(heap_queue_push(&tree->queue, heap_entry(address_of(held), held)));
}

static void test_objects_are_opened_by_distance_and_then_by_address(void **state)
{
	struct tree tree = { 0 };

	(void)state;
	heap_queue_init(&tree.queue, OBJECTS);
	assert_true(heap_queue_push(&tree.queue, heap_entry(address_of(0), 0)));
	heap_queue_drain(&tree.queue, open_object, &tree);
	assert_int_equal(tree.opened, OBJECTS);
	assert_int_equal(tree.queue.room, OBJECTS);

	heap_queue_init(&tree.queue, 0);
	assert_false(heap_queue_push(&tree.queue, heap_entry(address_of(0), 0)));
}

/* Each byte follows from its address, and every seventh page is missing. */
struct patterned {
	struct memory memory;
	size_t pages_read;
};

static bool is_readable(addr_t address)
{
	return address / PAGE % 7;
}

static uint8_t byte_at(addr_t address)
{
	return (uint8_t)(address + address / PAGE * 31 + address / PAGE / 251);
}

static bool read_pattern(struct memory *memory, struct memory_span span)
{
	CONTAINER_OF(memory, struct patterned, memory)->pages_read++;
	for (size_t i = 0; i < span.size; i++)
		((uint8_t *)span.buffer)[i] = byte_at(span.address + i);
	return is_readable(span.address);
}

static void test_the_block_cache_gives_the_bytes_of_its_source(void **state)
{
	struct patterned source = { .memory = { mem_read_each, .read_one = read_pattern } };
	AUTO(block_cache_destroy) struct block_cache *cache = block_cache_create(&source.memory);
	uint64_t dice = 1;

	(void)state;
	for (int round = 0; round < 5000; round++) {
		/* More pages compete for each set than it has ways. */
		addr_t page = roll(&dice, 4) * BLOCK_CACHE_SETS + roll(&dice, 30);
		addr_t address = page * PAGE + PAGE - 1 - roll(&dice, 40);
		uint8_t bytes[20];
		size_t size = 1 + roll(&dice, sizeof bytes);
		bool is_read = mem_read(block_cache_memory(cache), address, bytes, size);

		assert_int_equal(is_read, is_readable(address) && is_readable(address + size - 1));
		for (size_t i = 0; is_read && i < size; i++)
			assert_int_equal(bytes[i], byte_at(address + i));
	}
}

static void test_two_blocks_of_one_set_do_not_evict_each_other(void **state)
{
	struct patterned source = { .memory = { mem_read_each, .read_one = read_pattern } };
	AUTO(block_cache_destroy) struct block_cache *cache = block_cache_create(&source.memory);
	uint8_t byte;

	(void)state;
	for (addr_t turn = 0; turn < 100; turn++)
		assert_true(mem_u8(block_cache_memory(cache),
				   (1 + turn % 2 * BLOCK_CACHE_SETS) * PAGE, &byte));
	assert_int_equal(source.pages_read, 2);
}

struct area_sum {
	struct malloc_visitor visitor;
	uint64_t bytes;
};

static void add_area(struct malloc_visitor *visitor, enum malloc_part part, struct addr_range range)
{
	if (part == MALLOC_AREA)
		CONTAINER_OF(visitor, struct area_sum, visitor)->bytes += range_size(range);
}

static bool is_present(struct malloc_visitor *visitor, addr_t address)
{
	(void)visitor, (void)address;
	return true;
}

/* Of a further heap of some thread's arena, which says that it has `size` bytes. */
static uint64_t area_of_thread_heap(uint64_t size, uint64_t chunk_size)
{
	const addr_t start = 64 << 20, arena = 2 * start + 48, previous = 2 * start;
	const uint64_t words[] = { arena, previous, size, PAGE, 0, chunk_size | 1 };
	struct buffer_memory bytes = buffer_memory(start, words, sizeof words);
	struct space space = { .memory = &bytes.memory };
	struct area_sum sum = { .visitor = { add_area, is_present } };

	malloc_walk(&space, &bytes.memory, (struct addr_range){ start, start + PAGE }, false,
		    &sum.visitor);
	return sum.bytes;
}

static void test_a_chunk_behind_the_end_of_its_heap_is_not_counted(void **state)
{
	(void)state;
	assert_int_equal(area_of_thread_heap(PAGE, PAGE - 32), PAGE);
	assert_int_equal(area_of_thread_heap(0, UINT64_C(1) << 40), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_objects_are_opened_by_distance_and_then_by_address),
		cmocka_unit_test(test_the_block_cache_gives_the_bytes_of_its_source),
		cmocka_unit_test(test_two_blocks_of_one_set_do_not_evict_each_other),
		cmocka_unit_test(test_a_chunk_behind_the_end_of_its_heap_is_not_counted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
