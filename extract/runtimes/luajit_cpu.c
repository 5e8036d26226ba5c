#include "extract/runtimes/luajit_cpu.h"

#include "base/alloc.h"

/* Each stub pushes its number. */
static bool x86_exit_number(struct memory *memory, addr_t stub, uint8_t *number)
{
	const uint8_t push_byte = 0x6a;
	uint8_t opcode;

	return mem_u8(memory, stub, &opcode) && opcode == push_byte &&
	       mem_u8(memory, stub + 1, number);
}

/* F2 [REX] 0F opcode */
static enum lj_work x86_float_work(struct memory *memory, addr_t instruction)
{
	static const enum lj_work works[] = {
		[0x51] = LJ_WORK_LIBRARY, [0x58] = LJ_WORK_ADD, [0x59] = LJ_WORK_MUL,
		[0x5c] = LJ_WORK_SUB,     [0x5e] = LJ_WORK_DIV,
	};
	uint8_t bytes[4];

	if (!mem_read(memory, instruction, bytes, sizeof bytes) || bytes[0] != 0xf2)
		return LJ_WORK_NONE;

	const uint8_t *escape = &bytes[1 + ((bytes[1] & 0xf0) == 0x40)];
	return escape[0] == 0x0f && escape[1] < ARRAY_SIZE(works) ? works[escape[1]] : LJ_WORK_NONE;
}

static const struct luajit_cpu x86_64 = {
	.base = X86_RDX,
	.kept_base = X86_RBP,
	.pc = X86_RBX,
	.globals = X86_R14,
	.trace_push = 16,
	.mcode_unit = 1,
	.wide_cframe = { .pc = 8, .previous = 16, .errfunc = -4, .nres = -8 },
	.narrow_cframe = { .pc = 4, .previous = 8, .errfunc = -4, .nres = -8 },
	.exit_number = x86_exit_number,
	.float_work = x86_float_work,
};

/* A trace's stubs stand in a row, and each is a `bl` back to the few instructions they share. */
static bool arm64_exit_number(struct memory *memory, addr_t stub, uint8_t *number)
{
	const uint32_t backward_bl = 0x4b, save_link_register = 0xf90003fe, bl = 0x25;
	uint32_t word, shared[2];

	if (!mem_u32(memory, stub, &word) || word >> 25 != backward_bl)
		return false;

	addr_t back = (1u << 26) - (word & ((1u << 26) - 1));
	if (!mem_read(memory, stub - 4 * back, shared, sizeof shared) ||
	    shared[0] != save_link_register)
		return false;
	/* A handler that is too far for `bl` takes one more instruction. */
	*number = (uint8_t)(back - (shared[1] >> 26 == bl ? 3 : 4));
	return true;
}

static enum lj_work arm64_float_work(struct memory *memory, addr_t instruction)
{
	static const struct {
		uint32_t mask, bits;
		enum lj_work work;
	} kinds[] = {
		{ 0xffe0fc00, 0x1e600800, LJ_WORK_MUL },
		{ 0xffe0fc00, 0x1e601800, LJ_WORK_DIV },
		{ 0xffe0fc00, 0x1e602800, LJ_WORK_ADD },
		{ 0xffe0fc00, 0x1e603800, LJ_WORK_SUB },
		{ 0xfffffc00, 0x1e61c000, LJ_WORK_LIBRARY }, /* fsqrt */
		{ 0xffe08000, 0x1f400000, LJ_WORK_ADD },     /* fmadd */
		{ 0xffc08000, 0x1f408000, LJ_WORK_SUB },     /* fmsub and fnmsub */
	};
	uint32_t word;

	if (!mem_u32(memory, instruction, &word))
		return LJ_WORK_NONE;
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if ((word & kinds[i].mask) == kinds[i].bits)
			return kinds[i].work;
	return LJ_WORK_NONE;
}

static const struct luajit_cpu arm64 = {
	.base = 19,
	.kept_base = 19,
	.pc = 21,
	.globals = 22,
	.trace_push = 16,
	.mcode_unit = 4,
	.callback_target = 16,
	.wide_cframe = { .pc = -8, .previous = -16, .errfunc = 20, .nres = 24 },
	.exit_number = arm64_exit_number,
	.float_work = arm64_float_work,
};

const struct luajit_cpu *luajit_cpu_for(const struct cpu *cpu)
{
	static const struct luajit_cpu *const table[CPU_COUNT] = {
		[CPU_X86_64] = &x86_64,
		[CPU_ARM64] = &arm64,
	};

	return table[cpu->id];
}
