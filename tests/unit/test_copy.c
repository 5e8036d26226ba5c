/* The page cache as a copy of one moment, and the trust that a thread's copies earn. */
#include <string.h>

#include "remote/sample/copy.h"
#include "tests/unit/unit.h"

enum {
	PAGES = 64,
	SIZE = PAGES * PAGE,
	BASE = 0x100000,
	READ_MAX = 600,
};

/* Each byte follows from its address and from the moment. */
struct process {
	struct memory memory;
	uint64_t moment;
	size_t requests;
	struct page_cache *cache;
	struct copy_plan plan;
};

static uint8_t byte_at(addr_t address, uint64_t moment)
{
	return (uint8_t)hash_word(hash_word(0, address), moment);
}

static size_t read_process(struct memory *memory, const struct memory_span *spans, size_t count)
{
	struct process *process = CONTAINER_OF(memory, struct process, memory);

	process->requests++;
	for (size_t i = 0; i < count; i++) {
		uint8_t *bytes = spans[i].buffer;

		if (spans[i].address < BASE || spans[i].address + spans[i].size > BASE + SIZE)
			return i;
		for (size_t j = 0; j < spans[i].size; j++)
			bytes[j] = byte_at(spans[i].address + j, process->moment);
	}
	return count;
}

static int start_process(void **state)
{
	struct process *process = xcalloc(1, sizeof *process);

	process->memory.read = read_process;
	process->cache = page_cache_create();
	*state = process;
	return 0;
}

static int end_process(void **state)
{
	struct process *process = *state;

	page_cache_destroy(process->cache);
	copy_plan_deinit(&process->plan);
	free(process);
	return 0;
}

static void begin(struct process *process, enum walk_view view)
{
	const struct addr_range none = { 0 };

	page_cache_reset(process->cache, &process->memory);
	if (view == VIEW_HELD) {
		page_cache_begin(process->cache, &process->plan.pages, none);
		return;
	}
	page_cache_begin_copy(process->cache, &process->plan.pages, none);
	page_cache_freeze(process->cache);
}

static void end(struct process *process, enum walk_view view)
{
	copy_learn(&process->plan, process->cache, &(struct walk){ .in.view = view });
}

/* A walk that needs one word of the first page, and one of `page`.  False if it missed. */
static bool walk(struct process *process, enum walk_view view, size_t page)
{
	struct memory *memory = page_cache_memory(process->cache);
	uint64_t word;

	begin(process, view);

	bool has_first = mem_u64(memory, BASE, &word);
	bool has_second = mem_u64(memory, BASE + page * PAGE, &word);
	end(process, view);
	return has_first && has_second;
}

static void test_a_copy_gives_its_own_moment_or_misses(void **state)
{
	struct process *process = *state;
	struct memory *memory = page_cache_memory(process->cache);
	uint64_t dice = 1;
	size_t served = 0, missed = 0;

	for (int sample = 0; sample < 2000; sample++) {
		uint64_t moment = process->moment;

		begin(process, VIEW_COPY);
		process->moment++;
		process->requests = 0;
		for (int i = 0; i < 3; i++) {
			addr_t address = BASE + roll(&dice, SIZE / 2 - READ_MAX);
			size_t size = 1 + roll(&dice, READ_MAX);
			uint8_t bytes[READ_MAX];
			bool is_read = mem_read(memory, address, bytes, size);

			assert_int_equal(is_read, !page_cache_has_missed(process->cache));
			for (size_t j = 0; is_read && j < size; j++)
				assert_int_equal(bytes[j], byte_at(address + j, moment));
			served += is_read;
			missed += !is_read;
		}
		assert_int_equal(process->requests, 0);
		end(process, VIEW_COPY);
	}
	assert_true(served > 100 && missed > 100);
}

static void test_a_page_that_was_missed_is_in_the_next_copy(void **state)
{
	struct process *process = *state;

	assert_true(walk(process, VIEW_HELD, 1));
	assert_false(walk(process, VIEW_COPY, 9));
	for (int sample = 0; sample < COPY_SAMPLES_PER_MISS; sample++)
		assert_true(walk(process, VIEW_COPY, 1));

	process->requests = 0;
	assert_true(walk(process, VIEW_COPY, 9));
	assert_int_equal(process->requests, 1);
}

static void test_what_the_copy_holds_stays_when_naming_reads_on(void **state)
{
	struct process *process = *state;
	struct memory *memory = page_cache_memory(process->cache);
	struct page_set for_names = { 0 };
	uint8_t copied, later;

	walk(process, VIEW_HELD, 0);
	begin(process, VIEW_COPY);
	process->moment = 1;
	page_cache_begin(process->cache, &for_names, (struct addr_range){ BASE, BASE + PAGE });
	assert_true(mem_read(memory, BASE, &copied, 1));
	assert_true(mem_read(memory, BASE + PAGE - 1, &later, 1));
	assert_int_equal(copied, byte_at(BASE, 0));
	assert_int_equal(later, byte_at(BASE + PAGE - 1, 1));
}

/* Takes samples as a capture does.  One in `rarity` needs a page that none has needed lately. */
static int count_misses(struct process *process, int samples, int rarity, int *held)
{
	int misses = 0;

	*held = 0;
	for (int sample = 0; sample < samples; sample++) {
		size_t page = sample % rarity ? 1 : 2 + (size_t)(sample / rarity) % (PAGES - 2);
		enum walk_view view = copy_is_trusted(&process->plan) ? VIEW_COPY : VIEW_HELD;
		bool is_walked = walk(process, view, page);

		misses += !is_walked;
		*held += view == VIEW_HELD;
	}
	return misses;
}

static void test_a_thread_that_often_misses_is_held_until_it_has_calmed_down(void **state)
{
	enum {
		SAMPLES = 10000,
		MISSES_AT_FIRST = 4,
	};
	struct process *process = *state;
	int held;

	assert_in_range(count_misses(process, SAMPLES, 10, &held), 1,
			SAMPLES / COPY_SAMPLES_PER_MISS + MISSES_AT_FIRST);
	assert_true(held > SAMPLES * 9 / 10);

	count_misses(process, SAMPLES, 5 * COPY_SAMPLES_PER_MISS, &held);
	assert_true(held < SAMPLES / 10);
}

#define WITH_PROCESS(test) cmocka_unit_test_setup_teardown(test, start_process, end_process)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_PROCESS(test_a_copy_gives_its_own_moment_or_misses),
		WITH_PROCESS(test_a_page_that_was_missed_is_in_the_next_copy),
		WITH_PROCESS(test_what_the_copy_holds_stays_when_naming_reads_on),
		WITH_PROCESS(test_a_thread_that_often_misses_is_held_until_it_has_calmed_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
