/* Running x86-64 code on paper: the emulator, and the evaluator beside it on random code. */
#include <string.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "extract/code/emulator.h"
#include "tests/unit/explored.h"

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

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_random_programs_agree_with_the_cpu),
		cmocka_unit_test(test_the_emulator_takes_time_in_step_with_its_stores),
		cmocka_unit_test(test_the_emulator_returns_to_the_address_on_the_stack),
		cmocka_unit_test(test_the_emulator_ends_a_loop_that_does_nothing),
		cmocka_unit_test(test_the_emulator_gives_up_where_it_would_have_to_guess),
		cmocka_unit_test(test_random_bytes_stay_in_bounds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
