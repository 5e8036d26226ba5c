/* The arm64 lifter under the evaluator, on short pieces of machine code. */
#include <capstone/capstone.h>
#include <string.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "extract/code/epilogue.h"
#include "extract/code/pattern.h"
#include "extract/code/prologue.h"
#include "tests/unit/explored.h"

enum {
	FIRST = 0,
	SECOND,
};

/* Declares `eval`, with the words as code and data at BASE. */
#define GIVEN(...)                                                            \
	const uint32_t words[] = { __VA_ARGS__ };                             \
	struct buffer_memory code = buffer_memory(BASE, words, sizeof words); \
	AUTO(eval_destroy)                                                    \
	struct eval *eval = eval_create(&cpus[CPU_ARM64], &code.memory, &code.memory)

static uint64_t called(struct eval *eval, uint64_t first, uint64_t second)
{
	uint64_t result;

	eval_reset(eval);
	eval_set_argument(eval, 0, first);
	eval_set_argument(eval, 1, second);
	assert_true(eval_call(eval, BASE, 100, &result));
	return result;
}

static void test_a_rule_for_another_cpu_fits(void **state)
{
	GIVEN(0xd503245f,  /* bti c */
	      0xa9420001,  /* ldp x1, x0, [x0, 32] */
	      0xcb010000,  /* sub x0, x0, x1 */
	      0xd343fc00,  /* ubfx x0, x0, 3, 61 */
	      0xd65f03c0); /* ret */
	struct match match = explored(
		eval, 0,
		RETURNS(SHR(SUB(LOAD(ARG(0), HOLE(FIRST)), LOAD(ARG(0), HOLE(SECOND))), 3)));

	(void)state;
	assert_int_equal(match_hole(&match, FIRST), 40);
	assert_int_equal(match_hole(&match, SECOND), 32);
}

static void test_calls_go_through_the_link_register(void **state)
{
	GIVEN(0xd503233f,  /* paciasp */
	      0xa9be7bfd,  /* stp x29, x30, [sp, -32]! */
	      0xf9000be0,  /* str x0, [sp, 16] */
	      0x94000006,  /* bl .+24 */
	      0xf9400be1,  /* ldr x1, [sp, 16] */
	      0xb9800c21,  /* ldrsw x1, [x1, 12] */
	      0x8b010000,  /* add x0, x0, x1 */
	      0xa8c27bfd,  /* ldp x29, x30, [sp], 32 */
	      0xd65f0bff,  /* retaa */
	      0x39401400,  /* ldrb w0, [x0, 5] */
	      0xd65f03c0); /* ret */
	const struct pattern *pattern =
		RETURNS(ADD(LOAD_SIZED(ARG(0), HOLE(FIRST), CONST(1)), LOAD(ARG(0), HOLE(SECOND))));
	struct match match = explored(eval, 1, pattern);

	(void)state;
	assert_int_equal(match_hole(&match, FIRST), 5);
	assert_int_equal(match_hole(&match, SECOND), 12);
	assert_int_equal(explored(eval, 0, pattern).hole_count, 0);
}

static void test_a_call_is_seen_through_its_stub(void **state)
{
	GIVEN(0x94000002, /* bl .+8 */
	      0xd65f03c0, /* ret */
	      0xd503245f, /* bti c */
	      0x90000010, /* adrp x16, . */
	      0xf9401211, /* ldr x17, [x16, 32] */
	      0x91008210, /* add x16, x16, 32 */
	      0xd503219f, /* autia1716 */
	      0xd61f0220, /* br x17 */
	      0x5678, 0);
	struct match match = explored(eval, 0, CALLS(HOLE(FIRST), ARG(0)));

	(void)state;
	assert_int_equal(match_hole(&match, FIRST), 0x5678);
}

static void test_a_branch_on_a_register_keeps_the_flags(void **state)
{
	GIVEN(0xf1001c1f,  /* cmp x0, 7 */
	      0x34000081,  /* cbz w1, .+16 */
	      0xb7080061,  /* tbnz x1, 33, .+12 */
	      0x9a9f27e0,  /* cset x0, lo */
	      0xd65f03c0,  /* ret */
	      0xd2800120,  /* mov x0, 9 */
	      0xd65f03c0); /* ret */
	struct match match = explored(eval, 0, COMPARES(AND(ARG(1), HOLE(FIRST)), CONST(0)));

	(void)state;
	assert_int_equal(match_hole(&match, FIRST), UINT64_C(1) << 33);
	assert_int_equal(called(eval, 6, 1), 1);
	assert_int_equal(called(eval, 7, 1), 0);
	assert_int_equal(called(eval, 6, UINT64_C(1) << 32), 9);
	assert_int_equal(called(eval, 6, UINT64_C(1) << 33 | 1), 9);
}

static void test_a_conditional_comparison(void **state)
{
	GIVEN(0xf100041f,  /* cmp x0, 1 */
	      0xfa421824,  /* ccmp x1, 2, 4, ne */
	      0x9a9f17e0,  /* cset x0, eq */
	      0xd65f03c0); /* ret */
	uint64_t result;

	(void)state;
	assert_int_equal(called(eval, 1, 0), 1);
	assert_int_equal(called(eval, 0, 2), 1);
	assert_int_equal(called(eval, 0, 0), 0);
	eval_reset(eval);
	eval_set_argument(eval, 1, 0);
	assert_false(eval_call(eval, BASE, 10, &result));
}

static void test_constants_and_bit_fields(void **state)
{
	GIVEN(0xb200f3e2,  /* mov x2, 0x5555555555555555 */
	      0xf2d579a2,  /* movk x2, 0xabcd, lsl 32 */
	      0xb37c1c02,  /* bfi x2, x0, 4, 8 */
	      0x93441821,  /* sbfx x1, x1, 4, 3 */
	      0xca01f040,  /* eor x0, x2, x1, lsl 60 */
	      0xd65f03c0); /* ret */

	(void)state;
	assert_int_equal(called(eval, 0x3ef, 0x60), 0xb555abcd55555ef5);
}

static void test_pointers_travel_through_vectors(void **state)
{
	GIVEN(0x3dc00400,  /* ldr q0, [x0, 16] */
	      0x4ea01c01,  /* mov v1.16b, v0.16b */
	      0x3c9f0fe1,  /* str q1, [sp, -16]! */
	      0xf94007e0,  /* ldr x0, [sp, 8] */
	      0xd65f03c0); /* ret */
	struct match match = explored(eval, 0, RETURNS(LOAD(ARG(0), HOLE(FIRST))));

	(void)state;
	assert_int_equal(match_hole(&match, FIRST), 24);
}

static void test_products_quotients_and_counts_of_bits(void **state)
{
	static const struct {
		uint32_t word;
		uint64_t result;
	} cases[] = {
		{ 0x9bc17c00, 6 },                  /* umulh x0, x0, x1 */
		{ 0x9b417c00, UINT64_MAX },         /* smulh x0, x0, x1 */
		{ 0x9ac10800, 0x2492492492492484 }, /* udiv x0, x0, x1 */
		{ 0x9ac10c00, (uint64_t)-13 },      /* sdiv x0, x0, x1 */
		{ 0x1ac10c00, (uint32_t)-13 },      /* sdiv w0, w0, w1 */
		{ 0xdac01020, 61 },                 /* clz x0, x1 */
		{ 0x5ac01020, 29 },                 /* clz w0, w1 */
		{ 0xdac00020, 0xe000000000000000 }, /* rbit x0, x1 */
		{ 0x5ac00020, 0xe0000000 },         /* rbit w0, w1 */
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		GIVEN(cases[i].word, 0xd65f03c0); /* ret */
		uint64_t result;

		eval_set_argument(eval, 0, (uint64_t)-96);
		eval_set_argument(eval, 1, 7);
		assert_true(eval_call(eval, BASE, 10, &result));
		assert_int_equal(result, cases[i].result);
	}
}

static void test_atomics_act_as_on_one_thread(void **state)
{
	static const struct {
		uint32_t word;
		uint64_t second, stored;
	} cases[] = {
		{ 0xf82103e2, 0, 12 }, /* ldadd x1, x2, [sp] */
		{ 0xc8e2ffe1, 7, 5 },  /* casal x2, x1, [sp] */
		{ 0xc8e2ffe1, 8, 7 },  /* the same, where the word has changed */
		{ 0xc8027fe1, 0, 5 },  /* stxr w2, x1, [sp] */
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		GIVEN(0xf90003e0,                /* str x0, [sp] */
		      cases[i].word, 0xf94003e0, /* ldr x0, [sp] */
		      0xd65f03c0);               /* ret */
		uint64_t result;

		eval_set_argument(eval, 0, 7);
		eval_set_argument(eval, 1, 5);
		eval_set_argument(eval, 2, cases[i].second);
		assert_true(eval_call(eval, BASE, 10, &result));
		assert_int_equal(result, cases[i].stored);
	}
}

/* capstone 4 decodes neither the atomics nor ldapr. */
static void test_what_is_not_computed_is_spoiled(void **state)
{
	static const struct {
		uint32_t word;
		bool spoils;
	} cases[] = {
		{ 0xdac00c20, true },  /* rev x0, x1 */
		{ 0x1e780020, true },  /* fcvtzs w0, d1 */
		{ 0x0e205820, true },  /* cnt v0.8b, v1.8b */
		{ 0xf82113e2, true },  /* ldclr x1, x2, [sp] */
		{ 0xd4000001, true },  /* svc 0 */
		{ 0x4c007fe1, true },  /* st1 {v1.2d}, [sp] */
		{ 0x4c408c3f, true },  /* ld2 {v31.2d, v0.2d}, [x1] */
		{ 0x00000000, true },  /* udf 0 */
		{ 0xdac00c02, false }, /* rev x2, x0 */
		{ 0x1e622020, false }, /* fcmp d1, d2 */
		{ 0xf8bfc3e2, false }, /* ldapr x2, [sp] */
		{ 0xf8200022, false }, /* ldadd x0, x2, [x1] */
		{ 0xd50320ff, false }, /* xpaclri */
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		GIVEN(0xd28000e0,                /* mov x0, 7 */
		      0xf90003e0,                /* str x0, [sp] */
		      0x9e670000,                /* fmov d0, x0 */
		      cases[i].word, 0xf94003e1, /* ldr x1, [sp] */
		      0x9e660002,                /* fmov x2, d0 */
		      0x9b010800,                /* madd x0, x0, x1, x2 */
		      0xd65f03c0);               /* ret */
		uint64_t result;

		assert_int_equal(eval_call(eval, BASE, 10, &result), !cases[i].spoils);
		assert_true(cases[i].spoils || result == 56);
	}
}

static void test_frame_distance_and_calls_before(void **state)
{
	GIVEN(0xd10103ff,  /* sub sp, sp, 64 */
	      0xa9037bfd,  /* stp x29, x30, [sp, 48] */
	      0x9100c3fd,  /* add x29, sp, 48 */
	      0x94000010,  /* bl .+64 */
	      0xcb2063ff,  /* sub sp, sp, x0 */
	      0xd63f0260,  /* blr x19 */
	      0xd65f03c0); /* ret */
	AUTO(lifter_destroy) struct lifter *lifter = lifter_create(&cpus[CPU_ARM64]);
	struct addr_range function = { BASE, BASE + code.size };
	uint64_t distance;
	addr_t target;

	(void)state;
	assert_true(prologue_frame_distance(eval, function, BASE + 16, &distance));
	assert_int_equal(distance, 48);
	assert_false(prologue_frame_distance(eval, function, BASE + 24, &distance));
	assert_true(lift_call_before(lifter, &code.memory, BASE + 16, &target));
	assert_int_equal(target, BASE + 76);
	assert_true(lift_call_before(lifter, &code.memory, BASE + 24, &target));
	assert_int_equal(target, 0);
	assert_false(lift_call_before(lifter, &code.memory, BASE + 20, &target));
}

static int saved_at(const struct cfi_rule *rule, unsigned number)
{
	for (size_t i = 0; i < rule->saved_count; i++)
		if (rule->saved_register[i] == number)
			return rule->saved_offset[i];
	return 0;
}

static void test_rules_from_an_epilogue(void **state)
{
	const uint32_t words[] = {
		0xd503233f, /* paciasp */
		0xa9be7bfd, /* stp x29, x30, [sp, -32]! */
		0xf9000bf3, /* str x19, [sp, 16] */
		0xd63f0020, /* blr x1 */
		0xf9400bf3, /* ldr x19, [sp, 16] */
		0xa8c27bfd, /* ldp x29, x30, [sp], 32 */
		0xd50323bf, /* autiasp */
		0xd65f03c0, /* ret */
	};
	struct buffer_memory code = buffer_memory(BASE, words, sizeof words);
	AUTO(lifter_destroy) struct lifter *lifter = lifter_create(&cpus[CPU_ARM64]);
	struct cfi_rule rule = epilogue_rule_in(lifter, &code.memory, BASE + 16, true);

	(void)state;
	assert_true(rule.kind == CFI_PLAIN && rule.cfa_register == ARM64_SP);
	assert_int_equal(rule.cfa_offset, 32);
	assert_int_equal(saved_at(&rule, ARM64_LR), -24);
	assert_int_equal(saved_at(&rule, 19), -16);

	rule = epilogue_rule_in(lifter, &code.memory, BASE, false);
	assert_true(rule.kind == CFI_PLAIN && !rule.cfa_offset && !rule.saved_count);
	/* Behind a call that never returns, the link register is lost. */
	assert_int_equal(epilogue_rule_in(lifter, &code.memory, BASE, true).kind, CFI_NONE);
}

/* Any valid computation on x0 to x3, or a transfer between them and the 512 bytes around x4. */
static uint32_t random_instruction(csh capstone, uint64_t *dice)
{
	static const struct {
		uint32_t fixed, random;
	} forms[] = {
		{ 0x11000000, 0xe07ffc63 }, { 0x12000000, 0xe07ffc63 }, { 0x12800000, 0xe07fffe3 },
		{ 0x13000000, 0xe07ffc63 }, { 0x13800000, 0x8043fc63 }, { 0x0a000000, 0xe0e3fc63 },
		{ 0x0b000000, 0xe0c3fc63 }, { 0x0b200000, 0xe003fc63 }, { 0x7a400000, 0x8003f86f },
		{ 0x1a800000, 0xc003f463 }, { 0x1ac02000, 0x80030c63 }, { 0x1b000000, 0x80a38c63 },
		{ 0x38000080, 0xc4c0f003 }, { 0x39000080, 0xc4c01c03 }, { 0x29000880, 0xc4418401 },
		{ 0x6b00001f, 0x80030060 },
	};

	for (;;) {
		size_t form = roll(dice, ARRAY_SIZE(forms));
		uint32_t word = forms[form].fixed | (forms[form].random & roll(dice, UINT32_MAX));
		cs_insn *insn;

		if (cs_disasm(capstone, (const uint8_t *)&word, sizeof word, 0, 1, &insn)) {
			cs_free(insn, 1);
			return word;
		}
	}
}

static void test_random_programs_agree_with_the_cpu(void **state)
{
	enum {
		ROUNDS = 20000,
		LENGTH = 8
	};
	static const uint32_t ending[] = {
		0xcac11c00, /* eor x0, x0, x1, ror 7 */
		0xcac24c00, /* eor x0, x0, x2, ror 19 */
		0xcac3ac00, /* eor x0, x0, x3, ror 43 */
		0xd65f03c0, /* ret */
	};
	uint64_t dice = 1, data[32], arguments[5], result, computed = 0;
	csh capstone;

	(void)state;
	if (cpu_of_host()->id != CPU_ARM64)
		skip();

	uint32_t *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint64_t (*native)(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t) = (void *)page;
	struct buffer_memory code = buffer_memory(BASE, page, 4096);
	struct buffer_memory memory = buffer_memory((addr_t)data, data, sizeof data);

	assert_ptr_not_equal(page, MAP_FAILED);
	assert_int_equal(cs_open(CS_ARCH_ARM64, CS_MODE_LITTLE_ENDIAN, &capstone), CS_ERR_OK);
	for (int round = 0; round < ROUNDS; round++) {
		AUTO(eval_destroy)
		struct eval *eval = eval_create(cpu_of_host(), &code.memory, &memory.memory);

		page[0] = 0xeb01001f; /* cmp x0, x1 */
		for (int i = 1; i < LENGTH; i++)
			page[i] = random_instruction(capstone, &dice);
		memcpy(page + LENGTH, ending, sizeof ending);
		__builtin___clear_cache((char *)page, (char *)(page + LENGTH) + sizeof ending);
		for (size_t i = 0; i < ARRAY_SIZE(data); i++)
			data[i] = hash_word(++dice, i);
		for (unsigned i = 0; i < 5; i++) {
			arguments[i] = i == 4 ? (addr_t)data : hash_word(++dice, i) >> round % 64;
			eval_set_argument(eval, i, arguments[i]);
		}
		/* Some depend on the overflow flag, or on a vector that nothing has set. */
		if (!eval_call(eval, BASE, 100, &result))
			continue;
		if (result !=
		    native(arguments[0], arguments[1], arguments[2], arguments[3], arguments[4]))
			fail_msg("%08x %08x %08x %08x %08x %08x %08x", page[1], page[2], page[3],
				 page[4], page[5], page[6], page[7]);
		computed++;
	}
	assert_true(computed > ROUNDS / 2);
	cs_close(&capstone);
	munmap(page, 4096);
}

static void test_random_words_stay_in_bounds(void **state)
{
	AUTO(lifter_destroy) struct lifter *lifter = lifter_create(&cpus[CPU_ARM64]);
	uint64_t dice = 2, lifted = 0;
	struct instruction instruction;

	(void)state;
	for (int round = 0; round < 300000; round++) {
		uint32_t word = (uint32_t)roll(&dice, UINT32_MAX);
		struct buffer_memory code = buffer_memory(BASE, &word, sizeof word);

		if (!lift(lifter, &code.memory, BASE, &instruction))
			continue;
		lifted++;
		assert_int_equal(instruction.next, BASE + 4);
		for (size_t i = 0; i < instruction.count; i++) {
			const struct op *op = &instruction.ops[i];

			assert_true(op->kind >= OP_STORE || op->to < SLOT_COUNT);
			assert_true(op->kind < OP_JUMP || i + 1 == instruction.count);
			assert_true(op->a.slot < SLOT_COUNT || op->a.slot == SLOT_NONE);
			assert_true(op->b.slot < SLOT_COUNT || op->b.slot == SLOT_NONE);
		}
	}
	assert_true(lifted > 50000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_rule_for_another_cpu_fits),
		cmocka_unit_test(test_calls_go_through_the_link_register),
		cmocka_unit_test(test_a_call_is_seen_through_its_stub),
		cmocka_unit_test(test_a_branch_on_a_register_keeps_the_flags),
		cmocka_unit_test(test_a_conditional_comparison),
		cmocka_unit_test(test_constants_and_bit_fields),
		cmocka_unit_test(test_pointers_travel_through_vectors),
		cmocka_unit_test(test_products_quotients_and_counts_of_bits),
		cmocka_unit_test(test_atomics_act_as_on_one_thread),
		cmocka_unit_test(test_what_is_not_computed_is_spoiled),
		cmocka_unit_test(test_frame_distance_and_calls_before),
		cmocka_unit_test(test_rules_from_an_epilogue),
		cmocka_unit_test(test_random_programs_agree_with_the_cpu),
		cmocka_unit_test(test_random_words_stay_in_bounds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
