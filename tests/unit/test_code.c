/* The x86-64 lifter, the evaluator and patterns, on short pieces of machine code. */
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "extract/code/emulator.h"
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

static uint64_t next_random(uint64_t *seed)
{
	*seed = *seed * 6364136223846793005u + 1442695040888963407u;
	return *seed >> 33;
}

struct program {
	uint8_t bytes[512];
	size_t size;
};

#define PUT(program, ...) \
	put(program, (const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ }))

static void put(struct program *program, const uint8_t *bytes, size_t size)
{
	memcpy(program->bytes + program->size, bytes, size);
	program->size += size;
}

/* Touches only rax, rcx, rdx, rsi, rdi and the red zone. */
static void put_random_instruction(struct program *program, uint64_t *seed)
{
	static const uint8_t registers[] = { 0, 1, 2, 6, 7 }, shifts[] = { 0, 1, 4, 5, 7 };
	static const uint8_t conditions[] = { 2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 14, 15 };
	static const uint8_t operations[] = { 0, 1, 4, 5, 6 }, prefixes[] = { 0x40, 0x48, 0x66 };
	static const uint8_t extensions[] = { 0xb6, 0xb7, 0xbe, 0xbf, 0xaf };
#define PICK(array) (array)[next_random(seed) % ARRAY_SIZE(array)]
	uint8_t a = PICK(registers), b = PICK(registers), pair = 0xc0 | a << 3 | b;
	uint8_t rex = next_random(seed) % 2 ? 0x40 : 0x48, byte = (uint8_t)next_random(seed);
	uint8_t operation = PICK(operations) << 3, shift = PICK(shifts) << 3;
	uint8_t condition = PICK(conditions), prefix = PICK(prefixes), extension = PICK(extensions);
#undef PICK

	switch (next_random(seed) % 14) {
	case 0:
		PUT(program, prefix, operation | 1, pair);
		break;
	case 1: /* bytes, ah to dh among them */
		PUT(program, operation, 0xc0 | (a & 6) << 3 | (b % 3 | (byte & 4)));
		break;
	case 2:
		PUT(program, prefix, 0x83, 0xc0 | operation | b, byte);
		break;
	case 3:
		PUT(program, rex, 0xc1, 0xc0 | shift | b, byte);
		break;
	case 4:
		PUT(program, rex, 0x0f, extension, pair);
		break;
	case 5: /* cmp, setcc */
		PUT(program, prefix, 0x39, pair, 0x40, 0x0f, 0x90 | condition, 0xc0 | a);
		break;
	case 6: /* cmp, cmovcc */
		PUT(program, rex, 0x83, 0xf8 | b, byte, rex, 0x0f, 0x40 | condition, pair);
		break;
	case 7: /* lea */
		PUT(program, rex, 0x8d, 0x44 | a << 3, (byte & 0xc0) | (pair & 0x3f), byte);
		break;
	case 8: /* two overlapping stores and a load */
		PUT(program, 0x48, 0x89, 0x44 | a << 3, 0x24, 0xf0, prefix, 0x89, 0x44 | b << 3,
		    0x24, 0xf0 + byte % 8, rex, 0x8b, 0x44 | a << 3, 0x24, 0xf0);
		break;
	case 9: /* mul or imul, into rdx:rax */
		PUT(program, rex, 0xf7, 0xe0 | (byte & 8) | b);
		break;
	case 10: /* or rcx, 1; xor edx, edx; div rcx */
		PUT(program, 0x48, 0x83, 0xc9, 1, 0x31, 0xd2, rex, 0xf7, 0xf1);
		break;
	case 11: /* mov ecx, 7; cdq or cqo; idiv rcx */
		PUT(program, 0xb9, 7, 0, 0, 0, rex, 0x99, rex, 0xf7, 0xf9);
		break;
	case 12: /* or b, 64; bsf or bsr; popcnt */
		PUT(program, 0x48, 0x83, 0xc8 | b, 64, rex, 0x0f, 0xbc | (byte & 1), pair, 0xf3,
		    rex, 0x0f, 0xb8, 0xc0 | b << 3 | b);
		break;
	default: /* neg, sbb */
		PUT(program, rex, 0xf7, 0xd8 | a, rex, 0x19, pair);
	}
}

/* Fills xmm0 and xmm1, changes xmm0 by one instruction, and folds that into rax. */
static void put_random_vector(struct program *program, uint64_t *seed)
{
	/* pxor, pand, por, paddq, psubq, paddd, psubd, and the four punpck of dwords and qwords */
	static const uint8_t opcodes[] = { 0xef, 0xdb, 0xeb, 0xd4, 0xfb, 0xfe,
					   0xfa, 0x62, 0x6a, 0x6c, 0x6d };
	uint8_t opcode = opcodes[next_random(seed) % ARRAY_SIZE(opcodes)];
	uint8_t byte = (uint8_t)next_random(seed), pair = 0xc0 | (next_random(seed) % 4 != 0);

	/* movq xmm0, rdi; movq xmm1, rsi; movlhps xmm0, xmm1; movq xmm2, rdx; movlhps xmm1, xmm2 */
	PUT(program, 0x66, 0x48, 0x0f, 0x6e, 0xc7, 0x66, 0x48, 0x0f, 0x6e, 0xce, 0x0f, 0x16, 0xc1,
	    0x66, 0x48, 0x0f, 0x6e, 0xd2, 0x0f, 0x16, 0xca);
	switch (next_random(seed) % 9) {
	case 0: /* pshufd */
		PUT(program, 0x66, 0x0f, 0x70, pair, byte);
		break;
	case 1: /* shufps or shufpd */
		PUT(program, opcode & 1 ? 0x40 : 0x66, 0x0f, 0xc6, pair, byte);
		break;
	case 2: /* psrldq */
		PUT(program, 0x66, 0x0f, 0x73, 0xd8, byte & 0x1c);
		break;
	case 3: /* psrlq or psllq */
		PUT(program, 0x66, 0x0f, 0x73, byte & 64 ? 0xd0 : 0xf0, byte & 63);
		break;
	case 4: /* movhlps */
		PUT(program, 0x0f, 0x12, pair);
		break;
	case 5: /* through the red zone, aligned as at a function's entry */
		PUT(program, 0x0f, 0x29, 0x4c, 0x24, 0xe8, 0x66, 0x0f, opcode, 0x44, 0x24, 0xe8);
		break;
	default:
		PUT(program, 0x66, 0x0f, opcode, pair);
	}
	/* movq rax, xmm0; movhlps xmm0, xmm0; movq rcx, xmm0; lea rax, [rax + rcx * 2] */
	PUT(program, 0x66, 0x48, 0x0f, 0x7e, 0xc0, 0x0f, 0x12, 0xc0, 0x66, 0x48, 0x0f, 0x7e, 0xc1,
	    0x48, 0x8d, 0x04, 0x48);
}

/* Puts an instruction behind a jump whose last byte is the distance, so that it leads past that. */
static void put_jumped_over(struct program *program, uint64_t *seed, uint8_t more)
{
	size_t start = program->size;

	put_random_instruction(program, seed);
	program->bytes[start - 1] = (uint8_t)(program->size - start + more);
}

/* The shapes that the emulator joins, drops or follows when it translates a run. */
static void put_random_flow(struct program *program, uint64_t *seed)
{
	static const uint8_t conditions[] = { 2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 14, 15 };
	uint8_t condition = conditions[next_random(seed) % ARRAY_SIZE(conditions)];
	uint8_t rex = next_random(seed) % 2 ? 0x40 : 0x48, byte = (uint8_t)next_random(seed);

	switch (next_random(seed) % 8) {
	case 0: /* cmp rsi, rdi; jcc */
		PUT(program, rex, 0x39, 0xfe, 0x70 | condition, 0);
		put_jumped_over(program, seed, 0);
		break;
	case 1: /* test dil, byte; jcc over `not rax`; setcc dl */
		PUT(program, 0x40, 0xf6, 0xc7, byte, 0x70 | condition, 3, 0x48, 0xf7, 0xd0, 0x0f,
		    0x90 | condition, 0xc2);
		break;
	case 2: /* and rsi, byte; jcc */
		PUT(program, rex, 0x83, 0xe6, byte, 0x70 | condition, 0);
		put_jumped_over(program, seed, 0);
		break;
	case 3: /* call past the jmp; jmp past the ret; ...; ret */
		PUT(program, 0xe8, 2, 0, 0, 0, 0xeb, 0);
		put_jumped_over(program, seed, 1);
		PUT(program, 0xc3);
		break;
	default:
		put_random_instruction(program, seed);
	}
}

/* All that it reads outside its stack comes from `code`. */
static bool emulate(const struct cpu *cpu, struct memory *code, struct emulator_call *call)
{
	static struct buffer_memory nothing;
	static struct block_cache *data;

	if (!data) {
		nothing = buffer_memory(0, "", 0);
		data = block_cache_create(&nothing.memory);
	}

	struct emulator *emulator = emulator_create(cpu, code, data, UINT64_C(1) << 40, 0);
	bool is_done = emulator_call(emulator, call);

	emulator_destroy(emulator);
	return is_done;
}

static void test_random_programs_agree_with_the_cpu(void **state)
{
	uint64_t seed = 1;

	(void)state;
	if (cpu_of_host()->id != CPU_X86_64)
		skip();

	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint64_t (*native)(uint64_t, uint64_t, uint64_t, uint64_t) = page;

	assert_ptr_not_equal(page, MAP_FAILED);
	for (int round = 0; round < 3000; round++) {
		struct program program = { { 0x31, 0xc0 }, 2 }; /* xor eax, eax */
		uint64_t arguments[4], result;

		put_random_vector(&program, &seed);
		for (int i = 0; i < 12; i++)
			put_random_flow(&program, &seed);
		for (uint8_t other = 1; other < 8; other += other == 2 ? 4 : 1)
			PUT(&program, 0x48, 0x01, 0xc0 | other << 3); /* add it to rax */
		PUT(&program, 0xc3);
		memcpy(page, program.bytes, program.size);

		struct buffer_memory code = buffer_memory(BASE, program.bytes, program.size);
		AUTO(eval_destroy)
		struct eval *eval = eval_create(cpu_of_host(), &code.memory, NULL);

		for (unsigned i = 0; i < 4; i++) {
			arguments[i] = next_random(&seed) << 33;
			arguments[i] = (arguments[i] ^ next_random(&seed)) >> round % 64;
			eval_set_argument(eval, i, arguments[i]);
		}
		assert_true(eval_call(eval, BASE, 100, &result));
		assert_int_equal(result,
				 native(arguments[0], arguments[1], arguments[2], arguments[3]));

		struct emulator_call call = {
			BASE, .arguments = { arguments[0], arguments[1], arguments[2] },
			.budget = 1000
		};
		assert_true(emulate(cpu_of_host(), &code.memory, &call));
		assert_int_equal(call.result, native(arguments[0], arguments[1], arguments[2], 0));
	}
	munmap(page, 4096);
}

static void test_the_emulator_takes_time_in_step_with_its_stores(void **state)
{
	struct program program = { 0 };

	(void)state;
	/* xor eax, eax; again: mov [rsp-8], rdi; add rax, [rsp-8]; dec rdi; jnz again; ret */
	PUT(&program, 0x31, 0xc0, 0x48, 0x89, 0x7c, 0x24, 0xf8, 0x48, 0x03, 0x44, 0x24, 0xf8, 0x48,
	    0xff, 0xcf, 0x75, 0xf1, 0xc3);

	struct buffer_memory code = buffer_memory(BASE, program.bytes, program.size);
	struct emulator_call call = { BASE, .arguments = { 100000 }, .budget = 2000000 };
	assert_true(emulate(&cpus[CPU_X86_64], &code.memory, &call));
	assert_int_equal(call.result, 5000050000);

	call = (struct emulator_call){ BASE, .arguments = { 100000 }, .budget = 1000 };
	assert_false(emulate(&cpus[CPU_X86_64], &code.memory, &call));
}

static void test_the_emulator_returns_to_the_address_on_the_stack(void **state)
{
	struct program program = { 0 };

	(void)state;
	/* xor eax, eax; call skip; not rax; ret; skip: add [rsp], rdi; ret */
	PUT(&program, 0x31, 0xc0, 0xe8, 4, 0, 0, 0, 0x48, 0xf7, 0xd0, 0xc3, 0x48, 0x01, 0x3c, 0x24,
	    0xc3);

	struct buffer_memory code = buffer_memory(BASE, program.bytes, program.size);
	for (uint64_t skipped = 0; skipped <= 3; skipped += 3) {
		struct emulator_call call = { BASE, .arguments = { skipped }, .budget = 1000 };

		assert_true(emulate(&cpus[CPU_X86_64], &code.memory, &call));
		assert_int_equal(call.result, skipped ? 0 : UINT64_MAX);
	}
}

static void test_the_emulator_ends_a_loop_that_does_nothing(void **state)
{
	struct buffer_memory code =
		buffer_memory(BASE, "\x90\xeb\xfd", 3); /* again: nop; jmp again */
	struct emulator_call call = { BASE, .budget = 1000 };

	(void)state;
	assert_false(emulate(&cpus[CPU_X86_64], &code.memory, &call));
}

static void test_the_emulator_gives_up_where_it_would_have_to_guess(void **state)
{
	struct program program = { 0 };

	(void)state;
	/* rdtsc; test eax, eax; jz next; next: ret */
	PUT(&program, 0x0f, 0x31, 0x85, 0xc0, 0x74, 0x00, 0xc3);

	struct buffer_memory code = buffer_memory(BASE, program.bytes, program.size);
	struct emulator_call call = { BASE, .budget = 1000 };
	assert_false(emulate(&cpus[CPU_X86_64], &code.memory, &call));
}

static void test_random_bytes_stay_in_bounds(void **state)
{
	uint64_t seed = 2, result;
	uint8_t bytes[512];

	(void)state;
	for (int round = 0; round < 300; round++) {
		struct buffer_memory code = buffer_memory(BASE, bytes, sizeof bytes);
		AUTO(eval_destroy)
		struct eval *eval = eval_create(&cpus[CPU_X86_64], &code.memory, &code.memory);
		size_t count;

		for (size_t i = 0; i < sizeof bytes; i++)
			bytes[i] = (uint8_t)next_random(&seed);
		eval_call(eval, BASE, 200, &result);
		eval_explore(eval, BASE, &(struct eval_options){ .budget = 200, .call_depth = 99 });
		eval_sweep(eval, (struct addr_range){ BASE, BASE + sizeof bytes });

		const struct event *events = eval_events(eval, &count);
		assert_true(count > 0);
		for (size_t i = 0; i < count; i++)
			assert_in_range(events[i].address, BASE, BASE + sizeof bytes - 1);
	}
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
		cmocka_unit_test(test_random_programs_agree_with_the_cpu),
		cmocka_unit_test(test_the_emulator_takes_time_in_step_with_its_stores),
		cmocka_unit_test(test_the_emulator_returns_to_the_address_on_the_stack),
		cmocka_unit_test(test_the_emulator_ends_a_loop_that_does_nothing),
		cmocka_unit_test(test_the_emulator_gives_up_where_it_would_have_to_guess),
		cmocka_unit_test(test_random_bytes_stay_in_bounds),
		cmocka_unit_test(test_running_out_of_memory_is_no_segfault),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
