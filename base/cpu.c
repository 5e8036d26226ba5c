#include "base/cpu.h"

#include <elf.h>

const struct cpu cpus[CPU_COUNT] = {
	[CPU_X86_64] = {
		.id = CPU_X86_64,
		.name = "x86-64",
		.elf_machine = EM_X86_64,
		.sp = X86_RSP,
		.fp = X86_RBP,
		.return_address = X86_RIP,
		.arguments = { X86_RDI, X86_RSI, X86_RDX, X86_RCX, X86_R8, X86_R9 },
		.result = X86_RAX,
		.callee_saved = 1u << X86_RBX | 1u << X86_RBP | 0xfu << X86_R12,
	},
	[CPU_ARM64] = {
		.id = CPU_ARM64,
		.name = "arm64",
		.elf_machine = EM_AARCH64,
		.sp = ARM64_SP,
		.fp = ARM64_FP,
		.return_address = ARM64_LR,
		.has_link_register = true,
		.arguments = { 0, 1, 2, 3, 4, 5 },
		.result = 0,
		.callee_saved = 0x7ffu << 19,
	},
};

const struct cpu *cpu_for_elf_machine(unsigned machine)
{
	for (int id = 0; id < CPU_COUNT; id++)
		if (cpus[id].elf_machine == machine)
			return &cpus[id];
	return NULL;
}

const struct cpu *cpu_of_host(void)
{
#if defined(__x86_64__)
	return &cpus[CPU_X86_64];
#elif defined(__aarch64__)
	return &cpus[CPU_ARM64];
#else
#error "lspy runs on x86-64 and arm64"
#endif
}
