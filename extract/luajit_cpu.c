#include "extract/luajit_cpu.h"

/* Each stub pushes its number. */
static bool x86_exit_number(struct memory *memory, addr_t stub, uint8_t *number)
{
	const uint8_t push_byte = 0x6a;
	uint8_t opcode;

	return mem_u8(memory, stub, &opcode) && opcode == push_byte &&
	       mem_u8(memory, stub + 1, number);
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
};

const struct luajit_cpu *luajit_cpu_for(const struct cpu *cpu)
{
	static const struct luajit_cpu *const table[CPU_COUNT] = { [CPU_X86_64] = &x86_64 };

	return table[cpu->id];
}
