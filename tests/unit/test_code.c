/* The x86-64 lifter, the evaluator and patterns, on short pieces of machine code. */
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "extract/code/epilogue.h"
#include "extract/code/pattern.h"
#include "extract/code/prologue.h"
#include "tests/unit/explored.h"

enum {
	FIRST = 0,
	SECOND,
};

/* Declares `eval`, with the bytes as code and data at BASE. */
#define GIVEN(bytes)                                                               \
	struct buffer_memory code = buffer_memory(BASE, bytes, sizeof(bytes) - 1); \
	AUTO(eval_destroy)                                                         \
	struct eval *eval = eval_create(&cpus[CPU_X86_64], &code.memory, &code.memory)

static void test_holes_yield_offsets(void **state)
{
	GIVEN("\xf3\x0f\x1e\xfa" /* endbr64 */
	      "\x48\x8b\x47\x28" /* mov rax, [rdi+0x28] */
	      "\x48\x2b\x47\x20" /* sub rax, [rdi+0x20] */
	      "\x48\xc1\xf8\x03" /* sar rax, 3 */
	      "\xc3");
	struct match match = explored(
		eval, 0,
		RETURNS(SHR(SUB(LOAD(ARG(0), HOLE(FIRST)), LOAD(ARG(0), HOLE(SECOND))), 3)));

	(void)state;
	assert_int_equal(match_hole(&match, FIRST), 0x28);
	assert_int_equal(match_hole(&match, SECOND), 0x20);
	assert_int_equal(explored(eval, 0, LOADS(ARG(0), HOLE(FIRST))).hole_count,
			 0); /* ambiguous */
	assert_int_equal(explored(eval, 0, LOADS(ARG(1), HOLE(FIRST))).hole_count, 0);
}

static void test_values_survive_spills_branches_and_calls(void **state)
{
	GIVEN("\x57"                 /* push rdi */
	      "\x85\xf6\x75\x02"     /* test esi, esi; jne +2 */
	      "\x0f\x0b"             /* ud2 */
	      "\x5f"                 /* pop rdi */
	      "\xe8\x01\x00\x00\x00" /* call +1 */
	      "\xc3"
	      "\x8b\x47\x0c\xc3"); /* mov eax, [rdi+12]; ret */
	const struct pattern *pattern = RETURNS(LOAD_SIZED(ARG(0), HOLE(FIRST), HOLE(SECOND)));
	struct match match = explored(eval, 1, pattern);

	(void)state;
	assert_int_equal(match_hole(&match, FIRST), 12);
	assert_int_equal(match_hole(&match, SECOND), 4);
	assert_int_equal(explored(eval, 0, pattern).hole_count, 0);
	match = explored(eval, 0, RETURNS(RESULT_OF(HOLE(FIRST), ARG(0))));
	assert_int_equal(match_hole(&match, FIRST), BASE + 14);
}

static void test_unknown_instructions_spoil_what_they_write(void **state)
{
	GIVEN("\xb8\x07\x00\x00\x00" /* mov eax, 7 */
	      "\x48\x0f\xc8"         /* bswap rax */
	      "\xc3"
	      "\x6a\x07"             /* push 7 */
	      "\x0f\xba\x2c\x24\x09" /* bts dword [rsp], 9 */
	      "\x58\xc3");           /* pop rax; ret */
	uint64_t result;

	(void)state;
	assert_false(eval_call(eval, BASE, 10, &result));
	eval_reset(eval);
	assert_false(eval_call(eval, BASE + 9, 10, &result));
}

static void test_a_sweep_starts_afresh_behind_jumps(void **state)
{
	GIVEN("\x49\x89\xfe"                       /* mov r14, rdi */
	      "\xff\xe0"                           /* jmp rax */
	      "\x41\xc7\x46\xf0\xff\xff\xff\xff"); /* mov dword [r14-16], -1 */
	struct match match = { 0 };

	(void)state;
	eval_sweep(eval, (struct addr_range){ BASE, BASE + code.size });
	assert_true(
		pattern_find_unique(eval, STORES(REG(X86_R14), HOLE(FIRST), CONST(-1)), &match));
	assert_int_equal(match_hole(&match, FIRST), -16);
}

static void test_calls_read_data_under_an_overlay_within_a_budget(void **state)
{
	GIVEN("\xc6\x47\x01\xaa" /* mov byte [rdi+1], 0xaa */
	      "\x8b\x07\xc3"     /* mov eax, [rdi]; ret */
	      "\xeb\xfe"         /* jmp . */
	      "\x11\x22\x33\x44");
	uint64_t result;

	(void)state;
	eval_set_argument(eval, 0, BASE + 9);
	assert_true(eval_call(eval, BASE, 10, &result));
	assert_int_equal(result, 0x4433aa11);

	eval_reset(eval);
	eval_set_argument(eval, 0, 0x9000);
	assert_false(eval_call(eval, BASE, 10, &result));
	assert_false(eval_call(eval, BASE + 7, 1000, &result));
	assert_false(eval_explore(eval, BASE + 7, &(struct eval_options){ 0 }));
}

static void test_code_may_be_longer_than_what_is_kept_decoded(void **state)
{
	enum {
		STEPS = 20000,
		SIZE = 3
	};
	static uint8_t bytes[STEPS * SIZE + 1];
	struct buffer_memory code = buffer_memory(BASE, bytes, sizeof bytes);
	AUTO(eval_destroy) struct eval *eval = eval_create(&cpus[CPU_X86_64], &code.memory, NULL);
	uint64_t result, sum = 0;

	(void)state;
	for (size_t i = 0; i < STEPS; i++) {
		/* add eax, i % 100 */
		memcpy(bytes + i * SIZE, (uint8_t[]){ 0x83, 0xc0, i % 100 }, SIZE);
		sum += i % 100;
	}
	bytes[sizeof bytes - 1] = 0xc3; /* ret */
	for (int round = 0; round < 2; round++) {
		eval_reset(eval);
		eval_set(eval, eval_cpu(eval)->result, 0);
		assert_true(eval_call(eval, BASE, 2 * STEPS, &result));
		assert_int_equal(result, sum);
	}
}

static void test_pointers_to_locals_are_not_null(void **state)
{
	GIVEN("\x48\x85\xe4\x0f\x95\xc0" /* test rsp, rsp; setne al */
	      "\x0f\xb6\xc0\xc3");       /* movzx eax, al; ret */
	uint64_t result;

	(void)state;
	assert_true(eval_call(eval, BASE, 10, &result));
	assert_int_equal(result, 1);
}

static void test_frame_distance(void **state)
{
	GIVEN("\x55\x48\x89\xe5"     /* push rbp; mov rbp, rsp */
	      "\x53\x48\x83\xec\x28" /* push rbx; sub rsp, 0x28 */
	      "\xff\xd0"             /* call rax */
	      "\x48\x29\xc4"         /* sub rsp, rax */
	      "\xff\xd3"             /* call rbx */
	      "\xc9\xc3");
	struct addr_range function = { BASE, BASE + code.size };
	uint64_t distance;

	(void)state;
	assert_true(prologue_frame_distance(eval, function, BASE + 11, &distance));
	assert_int_equal(distance, 0x30);
	assert_false(prologue_frame_distance(eval, function, BASE + 16, &distance));
}

static void test_call_before(void **state)
{
	static const char bytes[] = "\xe8\x10\x00\x00\x00\x41\xff\x54\x24\x08\x48\x89\xc7";
	struct buffer_memory code = buffer_memory(BASE, bytes, sizeof bytes - 1);
	AUTO(lifter_destroy) struct lifter *lifter = lifter_create(&cpus[CPU_X86_64]);
	addr_t target;

	(void)state;
	assert_true(lift_call_before(lifter, &code.memory, BASE + 5, &target));
	assert_int_equal(target, BASE + 0x15);
	assert_true(lift_call_before(lifter, &code.memory, BASE + 10, &target));
	assert_int_equal(target, 0);
	assert_false(lift_call_before(lifter, &code.memory, BASE + 13, &target));
}

static void test_only_a_jump_through_a_global_is_a_tail_call(void **state)
{
	static const char bytes[] = "\x5b"                     /* pop rbx */
				    "\xff\x25\x00\x10\x00\x00" /* jmp [rip + 0x1000] */
				    "\xff\x24\xc2";            /* jmp [rdx + rax * 8] */
	struct buffer_memory code = buffer_memory(BASE, bytes, sizeof bytes);
	AUTO(lifter_destroy) struct lifter *lifter = lifter_create(&cpus[CPU_X86_64]);
	struct cfi_rule rule = epilogue_rule_in(lifter, &code.memory, BASE, false);

	(void)state;
	assert_true(rule.kind == CFI_PLAIN && rule.cfa_register == X86_RSP);
	assert_int_equal(rule.cfa_offset, 16);
	assert_int_equal(epilogue_rule_in(lifter, &code.memory, BASE + 7, false).kind, CFI_NONE);
}

static _Noreturn void lift_without_memory(void)
{
	struct buffer_memory code = buffer_memory(BASE, "\xc3", 1);
	struct lifter *lifter = lifter_create(&cpus[CPU_X86_64]);
	static void *volatile leaked;
	struct instruction lifted;

	(void)signal(SIGSEGV, SIG_DFL);
	close(STDERR_FILENO);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	setrlimit(RLIMIT_AS, &(struct rlimit){ 0, 0 });
	do
		leaked = malloc(1);
	while (leaked);
	_exit(!lift(lifter, &code.memory, BASE, &lifted));
}

/* capstone builds a table for its first instruction, and does not check that allocation. */
static void test_running_out_of_memory_is_no_segfault(void **state)
{
	int status;

	(void)state;
#ifdef __SANITIZE_ADDRESS__
	skip(); /* ASan ends the process at the limit */
#endif
	if (fork() == 0)
		lift_without_memory();
	assert_true(wait(&status) > 0);
	assert_true(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_holes_yield_offsets),
		cmocka_unit_test(test_values_survive_spills_branches_and_calls),
		cmocka_unit_test(test_unknown_instructions_spoil_what_they_write),
		cmocka_unit_test(test_a_sweep_starts_afresh_behind_jumps),
		cmocka_unit_test(test_calls_read_data_under_an_overlay_within_a_budget),
		cmocka_unit_test(test_code_may_be_longer_than_what_is_kept_decoded),
		cmocka_unit_test(test_pointers_to_locals_are_not_null),
		cmocka_unit_test(test_frame_distance),
		cmocka_unit_test(test_call_before),
		cmocka_unit_test(test_only_a_jump_through_a_global_is_a_tail_call),
		cmocka_unit_test(test_running_out_of_memory_is_no_segfault),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
