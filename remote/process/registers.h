/* registers.h - a stopped thread's registers.  Each host CPU has a file for these. */
#pragma once

#include <sys/procfs.h>
#include <sys/types.h>

#include "base/cpu.h"

struct thread_state {
	struct regs regs;
	addr_t thread_pointer; /* the TLS base; 0 if unknown */
	addr_t pointer_mask;   /* clears the signature of a return address */
	long syscall;          /* the call that it is returning from; -1 if none */
	bool failed_with_eintr;
	int64_t result;        /* of that call */
	uint64_t arguments[4]; /* its first ones; arm64 loses the very first, and gives -1 */
};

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

/* Whether `pc` is the start of the code that a signal handler returns to. */
bool registers_is_sigreturn(struct memory *code, addr_t pc);

/* What the kernel saved for the signal, given that code's stack pointer. */
bool registers_from_signal_frame(struct memory *memory, addr_t sp, struct regs *regs);

/* Takes what it can from a note of a core file that belongs to this thread. */
void registers_from_note(struct thread_state *state, uint32_t type, const void *note, size_t size);
