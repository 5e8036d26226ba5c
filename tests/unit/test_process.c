/* The page cache, and the parsers of /proc. */
#include "tests/unit/unit.h"

#include "base/guard.h"
#include "remote/process/procfs.h"
#include "remote/target/page_cache.h"

enum {
	KERNEL_PAGE = 4096,
	PAGES = 4000
};

/* Every seventh page is a hole; each other byte is a function of its address. */
static struct {
	struct memory memory;
	size_t requests;
} source;

static size_t read_source(struct memory *memory, const struct memory_span *spans, size_t count)
{
	(void)memory;
	source.requests++;
	for (size_t i = 0; i < count; i++) {
		for (size_t at = 0; at < spans[i].size; at++) {
			addr_t address = spans[i].address + at;

			if (address / KERNEL_PAGE % 7 == 0 ||
			    address >= (addr_t)PAGES * KERNEL_PAGE)
				return i;
			((uint8_t *)spans[i].buffer)[at] = (uint8_t)(address * 31 + (address >> 9));
		}
	}
	return count;
}

static void test_the_cache_reads_what_its_source_does(void **state)
{
	struct page_cache *cache = page_cache_create();
	struct page_set set = { 0 };
	uint64_t dice = 1;

	(void)state;
	source.memory.read = read_source;
	for (int sample = 0; sample < 12; sample++) {
		addr_t stack = roll(&dice, PAGES * KERNEL_PAGE);

		page_cache_reset(cache, &source.memory);
		page_cache_begin(cache, &set, (struct addr_range){ stack, stack + 20000 });
		/* Some rounds overflow the cache. */
		for (uint64_t left = roll(&dice, 4000); left; left--) {
			uint8_t cached[6000], direct[sizeof cached];
			addr_t address = roll(&dice, 50) ? roll(&dice, PAGES * KERNEL_PAGE)
							 : -roll(&dice, 99);
			size_t size = 1 + roll(&dice, roll(&dice, 9) ? 16 : sizeof cached);
			bool readable = mem_read(&source.memory, address, direct, size);

			assert_int_equal(mem_read(page_cache_memory(cache), address, cached, size),
					 readable);
			if (readable)
				assert_memory_equal(cached, direct, size);
		}
		page_cache_end(cache, &set);
	}
	free(set.pages.items);
	page_cache_destroy(cache);
}

static void test_a_repeated_walk_takes_one_request(void **state)
{
	struct page_cache *cache = page_cache_create();
	struct page_set set = { 0 };
	uint64_t word;

	(void)state;
	source.memory.read = read_source;
	for (int sample = 0; sample < 9; sample++) {
		source.requests = 0;
		page_cache_reset(cache, &source.memory);
		page_cache_begin(cache, &set, (struct addr_range){ 0 });
		for (addr_t page = 3; page < 700; page += 7)
			assert_true(mem_u64(page_cache_memory(cache), page * KERNEL_PAGE, &word));
		/* Asked for, but never read. */
		mem_prefetch(page_cache_memory(cache),
			     (struct addr_range){ KERNEL_PAGE, 2 * KERNEL_PAGE });
		page_cache_end(cache, &set);
		assert_int_equal(source.requests, sample ? 1 : 101);
	}
	free(set.pages.items);
	page_cache_destroy(cache);
}

static void test_stat_with_a_hostile_name(void **state)
{
	struct proc_stat stat;

	(void)state;
	assert_true(proc_parse_stat("12 (a) Z (b\n) R 7 12 7 0 -1 4194304 90 0 0 0 30 20 0 0 20 0 "
				    "3 0 555 1 2 18446744073709551615 "
				    "1 2 140737000000000 0 0 0 0 0 0 0 0 0 -1 5 0 0",
				    &stat));
	assert_string_equal(stat.name, "a) Z (b\n");
	assert_int_equal(stat.state, 'R');
	assert_int_equal(stat.parent, 7);
	assert_int_equal(stat.threads, 3);
	assert_int_equal(stat.cpu_ns, 500000000);
	assert_int_equal(stat.stack_start, 140737000000000);
	assert_int_equal(stat.cpu, 5);
	assert_true(stat.is_thread);
	assert_false(proc_parse_stat("12 (a)", &stat));
}

static void test_syscall_and_status(void **state)
{
	struct proc_syscall call;

	(void)state;
	assert_false(proc_parse_syscall("running\n", &call));
	assert_true(proc_parse_syscall("-1 0x7ff0 0x4010\n", &call));
	assert_int_equal(call.pc, 0x4010);
	assert_true(
		proc_parse_syscall("232 0x3 0x4 0x1 0xffffffff 0x0 0x0 0x7ff0 0x4010\n", &call));
	assert_int_equal(call.arguments[3], 0xffffffff);
	assert_int_equal(call.sp, 0x7ff0);
	assert_int_equal(proc_inner_id("Name:\tNSpid: 9\nNSpid:\t4121\t7\nNSpgid:\t1\n", 4121), 7);
	assert_int_equal(proc_inner_id("Name:\told kernel\n", 4121), 4121);
}

static const char maps[] =
	"1000-2000 r-xp 00003000 fe:01 77      /opt/my app/lib.so (deleted)\n"
	"2000-4000 rw-p 00000000 00:00 0 \n"
	"3000-5000 r-xp 00000000 00:00 0       [anon:Ruby:rb_yjit_reserve_addr_space]\n";

static void test_maps(void **state)
{
	AUTO(free) char *text = xstrdup(maps);
	struct map_list list = { 0 };

	(void)state;
	proc_parse_maps(text, &list);
	assert_int_equal(list.entries.count, 3);
	assert_string_equal(list.entries.items[0].name, "/opt/my app/lib.so");
	assert_int_equal(list.entries.items[0].offset, 0x3000);
	assert_int_equal(list.entries.items[0].inode, 77);
	assert_true(list.entries.items[1].writable && !*list.entries.items[1].name);
	assert_int_equal(list.entries.items[2].range.start, 0x4000);
	assert_string_equal(list.entries.items[2].name, "[anon:Ruby:rb_yjit_reserve_addr_space]");
	free(list.entries.items);
}

static void test_damaged_maps_stay_sorted(void **state)
{
	uint64_t dice = 2;

	(void)state;
	for (int round = 0; round < 5000; round++) {
		AUTO(free) char *text = xstrdup(maps);
		struct map_list list = { 0 };
		addr_t end = 0;

		for (int i = 0; i < 4; i++)
			text[roll(&dice, sizeof maps - 1)] = "09f- \n"[roll(&dice, 7)];
		proc_parse_maps(text, &list);
		for (size_t i = 0; i < list.entries.count; end = list.entries.items[i++].range.end)
			assert_in_range(list.entries.items[i].range.start, end,
					list.entries.items[i].range.end - 1);
		free(list.entries.items);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_the_cache_reads_what_its_source_does),
		cmocka_unit_test(test_a_repeated_walk_takes_one_request),
		cmocka_unit_test(test_stat_with_a_hostile_name),
		cmocka_unit_test(test_syscall_and_status),
		cmocka_unit_test(test_maps),
		cmocka_unit_test(test_damaged_maps_stay_sorted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
