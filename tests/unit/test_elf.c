/* Images, on the C library that this test runs with: the dynamic linker and CFI are the oracles. */
#include "tests/unit/unit.h"

#include <dlfcn.h>

#include "extract/code/epilogue.h"
#include "extract/elf/image_private.h"
#include "remote/target/live_memory.h"

static Dl_info library;
static struct image *image;

static addr_t address_of(const char *name)
{
	return (addr_t)((char *)dlsym(dlopen(library.dli_fname, RTLD_LAZY), name) -
			(char *)library.dli_fbase);
}

static int open_library(void **state)
{
	struct err err;

	(void)state;
	image = dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &library)
			? image_open(library.dli_fname, &err)
			: NULL;
	return !image;
}

static void test_symbols_agree_with_the_dynamic_linker(void **state)
{
	struct symbol symbol;
	struct addr_range function;

	(void)state;
	assert_true(image_find_symbol(image, "getenv", &symbol));
	assert_int_equal(symbol.address, address_of("getenv"));
	assert_true(cfi_function_at(image, symbol.address + 4, &function));
	assert_int_equal(function.end - function.start, symbol.size);
	assert_false(image_find_symbol(image, "lua_newstate", &symbol));

	assert_true(image_symbol_at(image, address_of("__getpid") + 4, &symbol));
	assert_string_equal(symbol.name, "getpid");
	/* Not the nearest earlier symbol. */
	assert_true(!image_symbol_at(image, symbol.address + symbol.size, &symbol) ||
		    strcmp(symbol.name, "getpid") != 0);
}

static void test_a_copy_from_memory_has_the_same_facts(void **state)
{
	struct live_memory self;
	struct symbol symbol;
	struct err err;

	(void)state;
	assert_true(live_memory_init(&self, getpid(), true));

	AUTO(image_destroy)
	struct image *copy =
		image_open_memory(&self.memory, (addr_t)library.dli_fbase, "copy", &err);
	assert_non_null(copy);
	assert_string_equal(image_build_id(copy), image_build_id(image));
	assert_true(image_find_symbol(copy, "getenv", &symbol));
	assert_int_equal(symbol.address, address_of("getenv"));
	assert_int_equal(cfi_function_count(copy), cfi_function_count(image));
	for (size_t i = 0; i < cfi_function_count(image); i++) {
		addr_t last = cfi_function(image, i).end - 1;

		assert_memory_equal(cfi_rule_at(copy, last), cfi_rule_at(image, last),
				    sizeof(struct cfi_rule));
	}
	live_memory_deinit(&self);
}

static bool is_call_that_returns(const struct instruction *instruction)
{
	static const char *const dead_ends[] = { "fail", "fatal", "abort",
						 "exit", "error", "longjmp" };
	const struct op *last = &instruction->ops[instruction->count ? instruction->count - 1 : 0];
	struct symbol callee;

	if (!instruction->count || last->kind != OP_CALL ||
	    !image_symbol_at(image, last->a.constant, &callee))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(dead_ends); i++)
		if (strstr(callee.name, dead_ends[i]))
			return false;
	return true;
}

static void test_rules_read_off_the_code_agree_with_cfi(void **state)
{
	AUTO(lifter_destroy) struct lifter *lifter = lifter_create(image_cpu(image));
	size_t asked = 0, derived = 0, wrong = 0;
	struct instruction instruction;

	(void)state;
	for (size_t i = 0; i < cfi_function_count(image); i += 2) {
		struct addr_range function = cfi_function(image, i);

		for (addr_t pc = function.start;
		     pc < function.end && lift(lifter, image_memory(image), pc, &instruction);
		     pc = instruction.next) {
			struct cfi_rule truth = *cfi_rule_at(image, pc);

			if (!is_call_that_returns(&instruction) || truth.kind != CFI_PLAIN)
				continue;

			struct cfi_rule rule = epilogue_rule(lifter, image, instruction.next, true);
			asked++;
			derived += rule.kind == CFI_PLAIN;
			wrong += rule.kind == CFI_PLAIN &&
				 rule.cfa_register == truth.cfa_register &&
				 rule.cfa_offset != truth.cfa_offset;
		}
	}
	/* The rest lead on to a call that never returns.  A walk also checks each address that it
	 * finds. */
	assert_true(derived > asked * 3 / 4);
	assert_true(wrong <= derived / 200);
}

static void use(struct image *damaged, uint64_t *dice)
{
	struct relocation relocation;
	struct symbol symbol;

	image_find_symbol(damaged, "main", &symbol);
	for (size_t i = 0; i < cfi_function_count(damaged); i += 1 + roll(dice, 400)) {
		struct addr_range function = cfi_function(damaged, i);

		assert_in_range(cfi_rule_at(damaged, function.end - 1)->saved_count, 0,
				CFI_SAVED_MAX);
		if (image_symbol_at(damaged, function.start, &symbol))
			assert_true(symbol.address <= function.start && strlen(symbol.name));
		image_relocation_at(damaged, damaged->dynamic.end + 8 * i, &relocation);
	}
}

static void test_damaged_binaries_are_survived(void **state)
{
	const size_t places[] = { 0, 0, image->eh_frame_hdr,
				  cfi_fde_at(image, cfi_function(image, 0).start),
				  image->file_size - 4096 };
	uint64_t dice = 1;
	int opened = 0;
	struct err err;

	(void)state;
	for (int round = 0; round < 150; round++) {
		size_t size = roll(&dice, 10) ? image->file_size : roll(&dice, image->file_size);
		uint8_t *file = xmemdup(image->file, size);

		for (int i = 0; i < 12; i++) {
			size_t at = places[roll(&dice, ARRAY_SIZE(places))] +
				    roll(&dice, roll(&dice, 2) ? 900 : 4096);

			if (at < size)
				file[at] = roll(&dice, 2) ? 0xff : (uint8_t)roll(&dice, 256);
		}

		AUTO(image_destroy)
		struct image *damaged = image_open_buffer(file, size, "damaged", &err);
		opened += damaged != NULL;
		if (damaged)
			use(damaged, &dice);
	}
	assert_in_range(opened, 50, 149);
}

static void test_a_header_in_memory_cannot_claim_a_gigabyte(void **state)
{
	struct {
		Elf64_Ehdr file;
		Elf64_Phdr segments[2];
	} head = { .segments = { { .p_type = PT_LOAD, .p_filesz = sizeof head } } };
	const Elf64_Phdr claims[] = {
		{ .p_type = PT_LOAD, .p_filesz = 8 },
		{ .p_type = PT_LOAD, .p_filesz = 1 << 30 },
		{ .p_type = PT_LOAD, .p_offset = 1 << 29, .p_vaddr = 1 << 29, .p_filesz = 8 },
	};
	struct buffer_memory memory = buffer_memory(0x10000, &head, sizeof head);
	struct err err;

	(void)state;
	memcpy(&head.file, image->file, sizeof head.file);
	head.file.e_phoff = sizeof head.file;
	head.file.e_phnum = ARRAY_SIZE(head.segments);
	for (size_t i = 0; i < ARRAY_SIZE(claims); i++) {
		head.segments[1] = claims[i];

		AUTO(image_destroy)
		struct image *copy = image_open_memory(&memory.memory, memory.base, "copy", &err);
		assert_int_equal(copy != NULL, i == 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_symbols_agree_with_the_dynamic_linker),
		cmocka_unit_test(test_a_copy_from_memory_has_the_same_facts),
		cmocka_unit_test(test_rules_read_off_the_code_agree_with_cfi),
		cmocka_unit_test(test_damaged_binaries_are_survived),
		cmocka_unit_test(test_a_header_in_memory_cannot_claim_a_gigabyte),
	};

	return cmocka_run_group_tests(tests, open_library, NULL);
}
