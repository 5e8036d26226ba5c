/* registers.h - a stopped thread's registers.  Each host CPU has a file for these. */
#pragma once

#include <sys/procfs.h>
#include <sys/types.h>

#include "base/cpu.h"

struct thread_state {
	struct regs regs;
	addr_t thread_pointer;                  /* the TLS base; 0 if unknown */
	addr_t pointer_mask;                    /* clears the signature of a return address */
	long syscall;                           /* the call that it is returning from; -1 if none */
	int64_t result;                         /* of that call */
	uint64_t arguments[CPU_ARGUMENT_COUNT]; /* On arm64 the result has replaced the first. */
	bool awaits_restart_syscall; /* the kernel may resume the call under that number */
};

#ifdef __x86_64__
#define REGISTERS_SYSCALL_SIZE 2
#define REGISTERS_SYSCALL_CODE "\x0f\x05"
#define REGISTERS_SYSCALL_NUMBER X86_RAX
#define REGISTERS_SYSCALL_ARGUMENTS                                \
	{                                                          \
		X86_RDI, X86_RSI, X86_RDX, X86_R10, X86_R8, X86_R9 \
	}
#else
#define REGISTERS_SYSCALL_SIZE 4
#define REGISTERS_SYSCALL_CODE "\x01\x00\x00\xd4"
#define REGISTERS_SYSCALL_NUMBER 8
#define REGISTERS_SYSCALL_ARGUMENTS \
	{                           \
		0, 1, 2, 3, 4, 5    \
	}
#endif

/* That of every process on this machine. */
addr_t registers_pointer_mask(void);

/* For a thread whose registers cannot be had. */
#define THREAD_STATE_UNKNOWN \
	((struct thread_state){ .pointer_mask = registers_pointer_mask(), .syscall = -1 })

/* False if the thread was killed meanwhile or runs 32-bit code, or if the kernel fails.
 * Even then `state` tells of a call that failed with EINTR, if there is a way to learn of it. */
bool registers_read(pid_t tid, struct thread_state *state);

/* Makes the call that failed with EINTR run again, unless a signal handler runs first.
 * The thread is about to be released with `signal`, or with 0. */
void registers_restart_syscall(pid_t tid, const struct thread_state *state, int signal);

/* Has the kernel resume the call under its own number, and so with its first timeout. */
void registers_avoid_restart_syscall(pid_t tid);

/* Makes sure of `syscall` and `arguments[0]`.  If that fails, the call must not be made again. */
bool registers_confirm_call(pid_t tid, struct thread_state *state);

/* These put the thread in front of the call that `state` returns from, with other arguments; and
 * behind it again, as it was but for the result. */
bool registers_set_call(pid_t tid, const struct thread_state *state, const uint64_t *arguments);
void registers_set_result(pid_t tid, const struct thread_state *state, int64_t result);

/* Whether `pc` is the start of the code that a signal handler returns to. */
bool registers_is_sigreturn(struct memory *code, addr_t pc);

/* What the kernel saved for the signal, given that code's stack pointer. */
bool registers_from_signal_frame(struct memory *memory, addr_t sp, struct regs *regs);

/* Takes what it can from a note of a core file that belongs to this thread. */
void registers_from_note(struct thread_state *state, uint32_t type, const void *note, size_t size);
