/* Ruby's line tables and the step over JIT frames, on memory that the tests make up. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "remote/ruby/context.h"
#include "remote/ruby/heap.h"
#include "remote/ruby/jit.h"
#include "remote/ruby/label.h"
#include "remote/ruby/lines.h"
#include "remote/ruby/st_table.h"

enum {
	DATA = 0x10000,
	CODE_WORDS = 1500,

	LIBRUBY = 0x100000,
	ENTRY_RETURN = LIBRUBY + 2, /* in vm_exec(), behind `call rax` */
	DIRECT_RETURN = LIBRUBY + 7,
	JIT = 0x200000,
	JIT_WRITABLE = 0x201000,
	JIT_RESERVED = 0x202000,
	JIT_END = 0x300000,
};

struct rank_table {
	uint64_t direct[6];
	struct {
		uint64_t before, before_words, bits[8];
	} blocks[3];
	int32_t entries[CODE_WORDS][3];
};

static void set_rank(struct rank_table *table, unsigned position, uint64_t rank, bool starts_entry)
{
	if (position < 54) {
		table->direct[position / 9] |= rank << position % 9 * 7;
		return;
	}

	__auto_type block = &table->blocks[(position - 54) / 512];
	unsigned bit = (position - 54) % 512;

	if (!bit)
		block->before = rank - starts_entry;
	else if (bit % 64 == 0)
		block->before_words |= (rank - starts_entry - block->before) << (bit / 64 - 1) * 9;
	block->bits[bit / 64] |= (uint64_t)starts_entry << bit % 64;
}

static void test_random_tables_give_each_word_its_line(void **state)
{
	static struct rank_table table;
	struct buffer_memory memory = buffer_memory(DATA, &table, sizeof table);
	unsigned seed = 1;

	(void)state;
	for (unsigned sparseness = 1; sparseness < 100; sparseness += 7) {
		struct line_table lines = { { 0x8000, 0x8000 + CODE_WORDS * 8 },
					    DATA + offsetof(struct rank_table, entries),
					    DATA,
					    0,
					    12 };
		int32_t expected[CODE_WORDS];

		memset(&table, 0, sizeof table);
		for (unsigned position = 0; position < CODE_WORDS; position++) {
			bool starts_entry = !position || rand_r(&seed) % sparseness == 0;

			if (starts_entry)
				table.entries[lines.count++][0] = 1 + rand_r(&seed) % 10000;
			set_rank(&table, position, lines.count, starts_entry);
			expected[position] = table.entries[lines.count - 1][0];
		}
		for (uint64_t position = 0; position < CODE_WORDS; position++)
			assert_int_equal(ruby_lines_find(&memory.memory, &lines,
							 lines.code.start + 8 * (position + 1)),
					 expected[position]);
		assert_int_equal(ruby_lines_find(&memory.memory, &lines, lines.code.end + 8), 0);
		assert_true(ruby_lines_table_is_sound(&memory.memory, &lines));
		lines.count++;
		assert_false(ruby_lines_table_is_sound(&memory.memory, &lines));
	}
}

static size_t read_libruby(struct memory *memory, const struct memory_span *spans, size_t count)
{
	static const char bytes[] = "\xff\xd0\xe8\x00\x00\x00\x00";
	struct buffer_memory code = buffer_memory(LIBRUBY, bytes, sizeof bytes);

	(void)memory;
	return code.memory.read(&code.memory, spans, count);
}

struct scene {
	const char *region_name;
	addr_t pc, fp;
	uint64_t stack[40]; /* at DATA */
	bool keeps_frame_pointer;
};

/* The word of the stack that the step returns through; -1 if it passes. */
static int stepped_slot(struct scene *scene)
{
	struct module module = { .range = { LIBRUBY, LIBRUBY + 0x1000 } };
	struct mapping mappings[] = {
		{ module.range, true, false, true, false, "libruby.so", &module },
		{ { JIT, JIT_WRITABLE }, true, false, true, true, scene->region_name, NULL },
		{ { JIT_WRITABLE, JIT_RESERVED },
		  true,
		  true,
		  false,
		  true,
		  scene->region_name,
		  NULL },
		{ { JIT_RESERVED, JIT_END }, false, false, false, true, scene->region_name, NULL },
	};
	struct space space = { .cpu = &cpus[CPU_X86_64],
			       .mappings = { mappings, ARRAY_SIZE(mappings), 0 } };
	struct ruby_vm vm = {
		.base = { .space = &space, .module = &module, .layout.cpu = space.cpu },
		.code.read = read_libruby,
		.jit_keeps_frame_pointer = scene->keeps_frame_pointer
	};
	struct buffer_memory stack = buffer_memory(DATA, scene->stack, sizeof scene->stack);
	struct native_frame frame = { .regs.pc = scene->pc, .sp = DATA };
	struct walk walk = { .in = { .space = &space,
				     .memory = &stack.memory,
				     .max_depth = 100,
				     .pointer_mask = UINT64_MAX },
			     .native = { &frame, 1, 1 } };
	struct regs caller = { 0 };

	layout_set(&vm.base.layout, RUBY_EXEC_START, LIBRUBY, ORIGIN_DISASSEMBLY);
	layout_set(&vm.base.layout, RUBY_EXEC_END, LIBRUBY + 8, ORIGIN_DISASSEMBLY);
	regs_set(&frame.regs, X86_RBP, scene->fp);
	ruby_jit_init(&vm);

	enum step_result result = ruby_jit_step(&vm.base, &walk, &caller);
	scene->keeps_frame_pointer = vm.jit_keeps_frame_pointer;
	lifter_destroy(vm.lifter);
	cache_clear(&vm.call_sites);
	assert_int_equal(frame.plumbing, result == STEP_DONE);
	return result == STEP_DONE ? (int)(caller.value[X86_RSP] - DATA) / 8 - 1 : -1;
}

static void test_the_region_is_known_by_any_name_and_as_it_grows(void **state)
{
	static const char *const names[] = { "", "[anon:Ruby:rb_yjit_reserve_addr_space]" };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		struct scene scene = { names[i], JIT + 16,
				       .stack = { 1, DIRECT_RETURN, 3, ENTRY_RETURN } };

		assert_int_equal(stepped_slot(&scene), 3);
		scene.pc = JIT_WRITABLE + 16;
		assert_int_equal(stepped_slot(&scene), 3);
		scene.pc = JIT_RESERVED + 16;
		assert_int_equal(stepped_slot(&scene), 3);
		scene.pc = JIT_END + 16;
		assert_int_equal(stepped_slot(&scene), -1);
	}
}

static void test_code_that_ruby_did_not_enter_is_passed(void **state)
{
	(void)state;
	assert_int_equal(stepped_slot(&(struct scene){ "", JIT + 16,
						       .stack = { DIRECT_RETURN, LIBRUBY + 1 } }),
			 -1);
}

static void test_a_chain_beats_the_scan_once_it_is_confirmed(void **state)
{
	struct scene scene = { "", JIT + 16, DATA + 8 * 4,
			       .stack = { [1] = ENTRY_RETURN,
					  [4] = DATA + 8 * 10,
					  [5] = JIT + 99,
					  [11] = ENTRY_RETURN } };

	(void)state;
	assert_int_equal(stepped_slot(&scene), 1); /* fp may be a caller's */
	scene.stack[1] = 0;
	assert_int_equal(stepped_slot(&scene), 11);
	scene.stack[1] = ENTRY_RETURN; /* so this is a stale word */
	assert_int_equal(stepped_slot(&scene), 11);
}

/* As zjit.h has it after Ruby 4.0.  No such build was at hand. */
static void test_a_frame_behind_jit_return_is_followed(void **state)
{
	enum {
		ISEQ_FLAGS = 26 | 7 << 12,
		STALE = 0x5000,
		PC = 0x6000,
	};
	struct heap {
		uint64_t frame[7], env[3], machine_stack[2], record[2], iseq[1];
	} heap = {
		.frame = { STALE, 0, STALE, 0, DATA + offsetof(struct heap, env[2]), 0,
			   DATA + offsetof(struct heap, machine_stack[1]) },
		.env[2] = FRAME_METHOD,
		.machine_stack = { DATA + offsetof(struct heap, record) },
		.record = { PC, DATA + offsetof(struct heap, iseq) },
		.iseq = { ISEQ_FLAGS },
	};
	struct buffer_memory memory = buffer_memory(DATA, &heap, sizeof heap);
	struct context context = {
		.vm_stack = { DATA, DATA + offsetof(struct heap, machine_stack) },
		.machine_stack = { DATA, DATA + offsetof(struct heap, record) },
	};
	struct ruby_vm vm = { 0 };
	struct script_frame frame;

	(void)state;
	layout_set(&vm.base.layout, RUBY_FRAME_SIZE, sizeof heap.frame, ORIGIN_PROBE);
	layout_set(&vm.base.layout, RUBY_FRAME_ISEQ, 16, ORIGIN_CONSTANT);
	layout_set(&vm.base.layout, RUBY_FRAME_EP, 32, ORIGIN_CONSTANT);
	assert_true(ruby_context_read_frame(&vm, &memory.memory, &context, DATA, &frame));
	assert_int_equal(frame.code, heap.record[1]);
	assert_int_equal(frame.position, PC);

	heap.iseq[0] = 0; /* so the word is only a leftover */
	assert_true(ruby_context_read_frame(&vm, &memory.memory, &context, DATA, &frame));
	assert_int_equal(frame.code, STALE);
}

static void test_only_addresses_and_hashes_are_dropped_from_names(void **state)
{
	static const char *const cases[][2] = {
		{ "#<Module:0x000055d0c0ffee00>::A::#<Class:0x00007f00deadbeef>#b",
		  "#<Module>::A::#<Class>#b" },
		{ "Page#_run__4611686018427387904_x", "Page#_run_N_x" },
		{ "Page#_run_4611686018427387904_x", "Page#_run_N_x" },
		{ "Migration20240101120000#up", "Migration20240101120000#up" },
		{ "Crc32#poly_0x04c1", "Crc32#poly_0x04c1" },
		{ "", "" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO(free) char *name = xstrdup(cases[i][0]);

		name[ruby_label_drop_ids(name, strlen(name))] = '\0';
		assert_string_equal(name, cases[i][1]);
	}
}

static void test_the_ranks_are_found_on_either_side_of_the_count(void **state)
{
	enum {
		COUNT_WORD = 8,
		ENTRIES = 10
	};
	static struct {
		uint64_t body[24];
		struct rank_table table;
	} heap;
	struct buffer_memory memory = buffer_memory(DATA, &heap, sizeof heap);
	addr_t table = DATA + sizeof heap.body;

	(void)state;
	for (int side = -1; side <= 1; side += 2) {
		struct ruby_vm vm = { 0 };

		memset(&heap, 0, sizeof heap);
		for (unsigned i = 0; i < ENTRIES; i++) {
			heap.table.entries[i][0] = 7 + i;
			set_rank(&heap.table, i, i + 1, true);
		}
		heap.body[0] = (uint64_t)ENTRIES << 32;
		heap.body[1] = 0x8000;
		heap.body[COUNT_WORD - 2] = table + offsetof(struct rank_table, entries);
		heap.body[COUNT_WORD] = ENTRIES;
		heap.body[COUNT_WORD + side] = table;
		layout_set(&vm.base.layout, RUBY_BODY_SIZE, 4, ORIGIN_CONSTANT);
		layout_set(&vm.base.layout, RUBY_BODY_CODE, 8, ORIGIN_CONSTANT);
		layout_set(&vm.base.layout, RUBY_BODY_LABEL, 32, ORIGIN_CONSTANT);
		ruby_lines_probe(&vm, &memory.memory, DATA);

		assert_int_equal(ruby_field(&vm, RUBY_BODY_LINE_RANKS), 8 * (COUNT_WORD + side));
		assert_int_equal(ruby_field(&vm, RUBY_LINE_SIZE), sizeof heap.table.entries[0]);
	}
}

static void test_a_large_hash_is_read_in_each_shape(void **state)
{
	enum {
		ENTRIES = 0x550000,
		BINS = 0x660000,
		ENTRY = sizeof(struct ruby_st_entry)
	};
	unsigned seed = 1;

	(void)state;
	for (int round = 0; round < 1000; round++) {
		uint64_t power = 2 + rand_r(&seed) % 14, end = rand_r(&seed) % ((1 << power) + 1);
		uint64_t start = rand_r(&seed) % (end + 1) % 256,
			 count = rand_r(&seed) % (end - start + 1);
		uint64_t powers = power | (power + 1) << 8;
		/* What follows a head is the next object, or nothing. */
		uint64_t next = rand_r(&seed) % 2 ? 0x2008 : 0, class = next ? BINS : 0;
		const uint64_t heads[][7] = {
			{ powers, BINS, count, power > 4 ? BINS : 0, start, end, ENTRIES },
			{ powers, BINS, count, start, end, ENTRIES, next },
			{ powers | start << 24, BINS, count, end, ENTRIES, next, class },
		};

		for (size_t i = 0; i < ARRAY_SIZE(heads); i++) {
			struct buffer_memory memory =
				buffer_memory(DATA, heads[i], sizeof heads[i]);
			struct ruby_st_table table;

			assert_true(ruby_st_table_read(&memory.memory, DATA, &table));
			assert_int_equal(table.entries.start, ENTRIES + start * ENTRY);
			assert_int_equal(table.entries.end, ENTRIES + end * ENTRY);
		}
	}
}

/* The list ends with an empty page, whose record has its address and no slots.  An earlier
 * field leads to words that only begin and end as a list does. */
static void test_pages_are_found_in_the_records_of_4_0_and_4_1(void **state)
{
	enum {
		PAGE = 64 << 10,
		PAGE_WORDS = PAGE / 8,
		LIST = 600,
		DECOY = 650,
		RECORDS = 700,
		RECORD = 20,
		SLOT_SIZE = 80,
		SLOTS = PAGE / SLOT_SIZE - 1,
	};
	static const struct {
		size_t sizes, first_slot, body; /* words */
	} shapes[] = { { 0, 5, 4 }, { 3, 1, 8 } };
	static uint64_t words[3 * PAGE_WORDS];
	struct buffer_memory memory = buffer_memory(PAGE, words, sizeof words);
	struct space space = { .memory = &memory.memory };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(shapes); i++) {
		struct ruby_vm vm = { .base.space = &space,
				      .objspace = PAGE,
				      .recent = space.memory };
		struct ruby_page page;

		memset(words, 0, sizeof words);
		words[5] = PAGE + 8 * LIST;
		words[LIST] = words[LIST + 1] = 2;
		for (size_t k = 0; k < 2; k++) {
			words[LIST + 2 + k] = words[(k + 1) * PAGE_WORDS] =
				PAGE + 8 * (RECORDS + k * RECORD);
			words[RECORDS + k * RECORD + shapes[i].body] = (k + 2) * PAGE;
		}
		words[RECORDS + shapes[i].sizes] = SLOT_SIZE | SLOTS << 16;
		words[RECORDS + shapes[i].first_slot] = 2 * PAGE + SLOT_SIZE;
		words[2] = PAGE + 8 * DECOY;
		words[DECOY] = 5;
		words[DECOY + 2] = words[DECOY + 6] = words[LIST + 2];
		ruby_pages_probe(&vm);

		assert_true(ruby_has(&vm, RUBY_PAGE_LIST));
		assert_int_equal(ruby_field(&vm, RUBY_PAGE_LIST), 5 * 8);
		assert_true(ruby_page_read(&vm, words[LIST + 2], &page));
		assert_int_equal(page.first_slot, 2 * PAGE + SLOT_SIZE);
		assert_int_equal(page.slot_size, SLOT_SIZE);
		assert_int_equal(page.slot_count, SLOTS);
		assert_true(ruby_page_is_empty(&vm, words[LIST + 3]));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_random_tables_give_each_word_its_line),
		cmocka_unit_test(test_the_ranks_are_found_on_either_side_of_the_count),
		cmocka_unit_test(test_a_large_hash_is_read_in_each_shape),
		cmocka_unit_test(test_pages_are_found_in_the_records_of_4_0_and_4_1),
		cmocka_unit_test(test_the_region_is_known_by_any_name_and_as_it_grows),
		cmocka_unit_test(test_code_that_ruby_did_not_enter_is_passed),
		cmocka_unit_test(test_a_chain_beats_the_scan_once_it_is_confirmed),
		cmocka_unit_test(test_a_frame_behind_jit_return_is_followed),
		cmocka_unit_test(test_only_addresses_and_hashes_are_dropped_from_names),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
