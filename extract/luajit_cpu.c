#include "extract/luajit_cpu.h"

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
	.return_slot = 8,
	.exit_number = x86_exit_number,
	.float_work = x86_float_work,
};

const struct luajit_cpu *luajit_cpu_for(const struct cpu *cpu)
{
	static const struct luajit_cpu *const table[CPU_COUNT] = { [CPU_X86_64] = &x86_64 };

	return table[cpu->id];
}
