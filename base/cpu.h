/* cpu.h - the CPUs that lspy knows, and their registers by DWARF number. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"

enum cpu_id {
	CPU_X86_64,
	CPU_ARM64,
	CPU_COUNT,
};

enum {
	X86_RAX,
	X86_RDX,
	X86_RCX,
	X86_RBX,
	X86_RSI,
	X86_RDI,
	X86_RBP,
	X86_RSP,
	X86_R8,
	X86_R9,
	X86_R10,
	X86_R11,
	X86_R12,
	X86_R13,
	X86_R14,
	X86_R15,
	X86_RIP,
};

/* xN is number N. */
enum {
	ARM64_IP0 = 16, /* these two are for the linker's stubs */
	ARM64_IP1 = 17,
	ARM64_FP = 29,
	ARM64_LR = 30,
	ARM64_SP = 31,
};

enum {
	REG_COUNT = 32,
	CPU_ARGUMENT_COUNT = 6
};

struct cpu {
	enum cpu_id id;
	const char *name;
	uint16_t elf_machine;
	uint8_t sp, fp;
	uint8_t return_address; /* its CFI column */
	bool has_link_register; /* a call leaves the return address there, not on the stack */
	uint8_t arguments[CPU_ARGUMENT_COUNT];
	uint8_t result;
	uint32_t callee_saved; /* a bit per register; not sp */
};

extern const struct cpu cpus[CPU_COUNT];

/* NULL if lspy does not know the machine. */
const struct cpu *cpu_for_elf_machine(unsigned machine);
const struct cpu *cpu_of_host(void);

/* Registers in one frame.  Callers know only the callee-saved ones, and a
 * thread that was not stopped shows no more than pc and sp. */
struct regs {
	addr_t pc;
	uint32_t known; /* a bit per register */
	uint64_t value[REG_COUNT];
};

static inline bool regs_get(const struct regs *regs, unsigned number, uint64_t *value)
{
	if (number >= REG_COUNT || !(regs->known >> number & 1))
		return false;
	*value = regs->value[number];
	return true;
}

static inline void regs_set(struct regs *regs, unsigned number, uint64_t value)
{
	regs->value[number] = value;
	regs->known |= 1u << number;
}
