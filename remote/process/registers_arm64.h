/* registers_arm64.h - what reading registers and restarting calls share on arm64. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>

enum {
	ARM64_INSTRUCTION = 4,

	/* A signal's frame: [siginfo][context][fp, lr], right below the interrupted sp. */
	ARM64_SIGNAL_FRAME = sizeof(siginfo_t) + sizeof(ucontext_t) + 16,
	ARM64_SIGNAL_REGISTERS = sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs),
};

/* PTRACE_GETREGSET or PTRACE_SETREGSET, of a whole set. */
bool arm64_register_set(int request, pid_t tid, long type, void *set, size_t size);
