#include "remote/process/registers.h"

#ifdef __x86_64__

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/ucontext.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "remote/process/kernel.h"

/* The kernel's own codes for "restart, unless a handler runs", as it is or by restart_syscall. */
#define ERESTARTNOHAND 514L
#define ERESTART_RESTARTBLOCK 516L

#define INT_0X80 0x80cd

addr_t registers_pointer_mask(void)
{
	return UINT64_MAX;
}

/* Whether the thread is on its way out of a system call, with the result in rax.
 *
 * To restart a call, the kernel puts rip back onto it and its number back into rax, but keeps
 * orig_rax.  If that number were taken for a count, the repair would jump into the instruction
 * before the call, and crash the program.  The syscall instruction leaves its return address in
 * rcx, which tells the two apart. */
static bool is_returning_from_call(const struct user_regs_struct *user)
{
	/* After an interrupt or a fault, this is some negative number. */
	if ((long)user->orig_rax < 0)
		return false;
	return user->rax != user->orig_rax || user->rcx == user->rip;
}

static void convert(const struct user_regs_struct *user, struct thread_state *state)
{
	*state = (struct thread_state){
		.regs = {
			.pc = user->rip,
			.known = (1u << X86_RIP) - 1,
			.value = { user->rax, user->rdx, user->rcx, user->rbx, user->rsi, user->rdi, user->rbp, user->rsp,
				   user->r8, user->r9, user->r10, user->r11, user->r12, user->r13, user->r14, user->r15 },
		},
		.thread_pointer = user->fs_base,
		.pointer_mask = UINT64_MAX,
		.syscall = is_returning_from_call(user) ? (long)user->orig_rax : -1,
		.result = (int64_t)user->rax,
		.arguments = { user->rdi, user->rsi, user->rdx, user->r10, user->r8, user->r9 },
	};
	state->awaits_restart_syscall =
		state->syscall >= 0 && state->result == -ERESTART_RESTARTBLOCK;
}

/* Just what a restart needs, by the oldest request that there is.  Keeps errno. */
static void read_failed_call(pid_t tid, struct thread_state *state)
{
	int error = errno;
	long result = ptrace(PTRACE_PEEKUSER, tid, offsetof(struct user, regs.rax), 0L);

	*state = THREAD_STATE_UNKNOWN;
	state->syscall = ptrace(PTRACE_PEEKUSER, tid, offsetof(struct user, regs.orig_rax), 0L);
	state->result = result == -EINTR ? result : 0;
	errno = error;
}

bool registers_read(pid_t tid, struct thread_state *state)
{
	struct user_regs_struct user;
	struct iovec vector = { &user, sizeof user };

	if (ptrace(PTRACE_GETREGSET, tid, (long)NT_PRSTATUS, &vector)) {
		read_failed_call(tid, state);
		return false;
	}
	if (vector.iov_len != sizeof user)
		return false;
	convert(&user, state);
	return true;
}

void registers_restart_syscall(pid_t tid, const struct thread_state *state, int signal)
{
	(void)state, (void)signal;
	ptrace(PTRACE_POKEUSER, tid, offsetof(struct user, regs.rax), -ERESTARTNOHAND);
}

void registers_avoid_restart_syscall(pid_t tid)
{
	registers_restart_syscall(tid, NULL, 0);
}

bool registers_confirm_call(pid_t tid, struct thread_state *state)
{
	/* gVisor, which has no syscall file, copies rax to orig_rax at an interrupt if it runs on
	 * KVM.  A read of one byte then looks like a write of one, whose rest would be sent. */
	if (state->result == state->syscall && !kernel_has(KERNEL_SYSCALL))
		return false;

	long code = ptrace(PTRACE_PEEKTEXT, tid, state->regs.pc - REGISTERS_SYSCALL_SIZE, 0L);
	/* That way into the kernel has other numbers, and its arguments in other registers. */
	return (uint16_t)code != INT_0X80;
}

static bool set_registers(pid_t tid, addr_t pc, uint64_t rax, const uint64_t *arguments)
{
	struct user_regs_struct user;

	if (ptrace(PTRACE_GETREGS, tid, 0L, &user))
		return false;
	user.rip = pc;
	user.rax = rax;
	user.orig_rax = UINT64_MAX; /* It is in no call, so the kernel restarts none. */
	user.rdi = arguments[0];
	user.rsi = arguments[1];
	user.rdx = arguments[2];
	user.r10 = arguments[3];
	user.r8 = arguments[4];
	user.r9 = arguments[5];
	return !ptrace(PTRACE_SETREGS, tid, 0L, &user);
}

bool registers_set_call(pid_t tid, const struct thread_state *state, const uint64_t *arguments)
{
	return set_registers(tid, state->regs.pc - REGISTERS_SYSCALL_SIZE, (uint64_t)state->syscall,
			     arguments);
}

void registers_set_result(pid_t tid, const struct thread_state *state, int64_t result)
{
	set_registers(tid, state->regs.pc, (uint64_t)result, state->arguments);
}

bool registers_is_sigreturn(struct memory *code, addr_t pc)
{
	/* mov $SYS_rt_sigreturn, %rax; syscall */
	static const uint8_t trampoline[] = { 0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05 };
	uint8_t bytes[sizeof trampoline];

	return mem_read(code, pc, bytes, sizeof bytes) &&
	       memcmp(bytes, trampoline, sizeof bytes) == 0;
}

bool registers_from_signal_frame(struct memory *memory, addr_t sp, struct regs *regs)
{
	static const uint8_t by_dwarf_number[] = {
		REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP,
		REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
	};
	gregset_t saved;

	if (!mem_read(memory, sp + offsetof(ucontext_t, uc_mcontext.gregs), saved, sizeof saved))
		return false;
	*regs = (struct regs){ .pc = saved[REG_RIP] };
	for (unsigned number = 0; number < sizeof by_dwarf_number; number++)
		regs_set(regs, number, saved[by_dwarf_number[number]]);
	return true;
}

void registers_from_note(struct thread_state *state, uint32_t type, const void *note, size_t size)
{
	struct user_regs_struct user;

	if (type != NT_PRSTATUS || size < sizeof(struct elf_prstatus))
		return;
	memcpy(&user, (const char *)note + offsetof(struct elf_prstatus, pr_reg), sizeof user);
	convert(&user, state);
}

#endif
