#include "remote/process/registers.h"

#ifdef __aarch64__

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "remote/process/descriptors.h"
#include "remote/process/syscalls.h"
#include "remote/process/task.h"

enum {
	SYSCALL_COUNT_MAX = 1024,
	ARM64_INSTRUCTION = 4,

	/* A signal's frame: [siginfo][context][fp, lr], right below the interrupted sp. */
	ARM64_SIGNAL_FRAME = sizeof(siginfo_t) + sizeof(ucontext_t) + 16,
	ARM64_SIGNAL_REGISTERS = sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs),
};

#define SVC 0xd4000001u
#define MOV_SIGRETURN_TO_X8 0xd2801168u

/* Signals 32 and 33, which the C library keeps for itself. */
#define LIBC_SIGNALS (UINT64_C(3) << 31)

/* The CPU ignores the top byte of an address that it returns to. */
#define ADDRESS_TAG (UINT64_C(1) << 56)

/* PTRACE_GETREGSET or PTRACE_SETREGSET, of a whole set. */
static bool register_set(int request, pid_t tid, long type, void *set, size_t size)
{
	struct iovec vector = { set, size };

	return !ptrace(request, tid, type, &vector) && vector.iov_len == size;
}

/* The complement of NT_ARM_PAC_MASK, which only a stopped thread would show.  All processes
 * share it, so strip a pointer here.  To a CPU without signatures, xpaclri is a no-op. */
addr_t registers_pointer_mask(void)
{
	register addr_t pointer __asm__("x30") = ~(UINT64_C(1) << 55);

	__asm__("hint 7" : "+r"(pointer));
	return pointer;
}

static void convert(const struct user_regs_struct *user, struct regs *regs)
{
	*regs = (struct regs){ .pc = user->pc, .known = UINT32_MAX };
	memcpy(regs->value, user->regs, sizeof user->regs);
	regs->value[ARM64_SP] = user->sp;
}

/* By the time of a stop the kernel has forgotten the call, and has put pc back onto it if it is
 * to be resumed.  Only the code tells. */
static void read_syscall(pid_t tid, struct thread_state *state)
{
	const struct regs *regs = &state->regs;

	if (regs->value[REGISTERS_SYSCALL_NUMBER] >= SYSCALL_COUNT_MAX)
		return;

	uint64_t around = (uint64_t)ptrace(PTRACE_PEEKTEXT, tid, regs->pc - ARM64_INSTRUCTION, 0L);
	bool behind = (uint32_t)around == SVC;
	if (behind || around >> 32 == SVC)
		state->syscall = (long)regs->value[REGISTERS_SYSCALL_NUMBER];
	state->result = behind ? (int64_t)regs->value[0] : 0;
	memcpy(state->arguments, regs->value, sizeof state->arguments);
	state->awaits_restart_syscall =
		!behind && syscall_find(state->syscall)->effect == STOP_USES_RESTART_SYSCALL;
}

bool registers_read(pid_t tid, struct thread_state *state)
{
	struct user_regs_struct user;

	*state = THREAD_STATE_UNKNOWN;
	if (!register_set(PTRACE_GETREGSET, tid, NT_PRSTATUS, &user, sizeof user) ||
	    !register_set(PTRACE_GETREGSET, tid, NT_ARM_TLS, &state->thread_pointer,
			  sizeof state->thread_pointer))
		return false;
	convert(&user, &state->regs);
	read_syscall(tid, state);
	return true;
}

bool registers_is_sigreturn(struct memory *code, addr_t pc)
{
	uint32_t words[2];

	return mem_read(code, pc, words, sizeof words) && words[0] == MOV_SIGRETURN_TO_X8 &&
	       words[1] == SVC;
}

bool registers_from_signal_frame(struct memory *memory, addr_t sp, struct regs *regs)
{
	struct user_regs_struct user;

	if (!mem_read(memory, sp + ARM64_SIGNAL_REGISTERS, &user, sizeof user))
		return false;
	convert(&user, regs);
	return true;
}

void registers_from_note(struct thread_state *state, uint32_t type, const void *note, size_t size)
{
	struct user_regs_struct user;
	uint64_t signature_bits[2]; /* of pointers to data, and to code */

	if (type == NT_PRSTATUS && size >= sizeof(struct elf_prstatus)) {
		memcpy(&user, (const char *)note + offsetof(struct elf_prstatus, pr_reg),
		       sizeof user);
		convert(&user, &state->regs);
	} else if (type == NT_ARM_TLS && size >= sizeof state->thread_pointer) {
		memcpy(&state->thread_pointer, note, sizeof state->thread_pointer);
	} else if (type == NT_ARM_PAC_MASK && size >= sizeof signature_bits) {
		memcpy(signature_bits, note, sizeof signature_bits);
		state->pointer_mask = ~signature_bits[1];
	}
}

/* The rest makes a call again after a stop has failed it or cut it short.
 *
 * The kernel decides about restarts before it reports a stop, so the thread is put back in
 * front of the call by hand.  The result has replaced the first argument, and only the kernel's
 * record of the last call still has that.  But a thread that is returning from a signal handler
 * to a real EINTR looks just the same, and then the record is of sigreturn.  Where that cannot
 * be ruled out, the EINTR stands: a program with handlers gets those anyway. */

/* The kernel shows its record only at some kinds of stop, so this one is relabelled for a moment.
 * Marking the thread as in a call would do too, but newer kernels then overwrite the record. */
static bool read_first_argument(pid_t tid, uint64_t *argument)
{
	struct __ptrace_syscall_info call = { 0 };
	siginfo_t stop;

	if (ptrace(PTRACE_GETSIGINFO, tid, 0L, &stop))
		return false;

	siginfo_t relabelled = stop;
	relabelled.si_code = SIGTRAP | PTRACE_EVENT_SECCOMP << 8;
	ptrace(PTRACE_SETSIGINFO, tid, 0L, &relabelled);
	ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof call, &call);
	ptrace(PTRACE_SETSIGINFO, tid, 0L, &stop);
	*argument = call.seccomp.args[0];
	return call.op == PTRACE_SYSCALL_INFO_SECCOMP && (long)*argument != -EINTR;
}

static bool is_handled(pid_t tid, int signal)
{
	struct task_signals signals;

	return !task_read_signals(tid, &signals) || signals.caught >> (signal - 1) & 1;
}

/* A handler that ran on this stack has left its frame behind. */
static bool was_signalled_here(pid_t tid, const struct user_regs_struct *user)
{
	addr_t saved = user->sp - ARM64_SIGNAL_FRAME + ARM64_SIGNAL_REGISTERS;
	uint64_t words[offsetof(struct user_regs_struct, pstate) / sizeof(uint64_t)];

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		words[i] = (uint64_t)ptrace(PTRACE_PEEKDATA, tid, saved + i * sizeof *words, 0L);
	return memcmp(words, user, sizeof words) == 0;
}

/* What a handler on another stack leaves in x0 is hardly an event queue's descriptor. */
static bool is_event_queue(pid_t tid, long number, uint64_t argument)
{
	return syscall_find(number)->descriptors == IN_EVENT_QUEUE &&
	       descriptor_kind(tid, (int)argument) == DESCRIPTOR_QUEUE;
}

void registers_restart_syscall(pid_t tid, const struct thread_state *state, int signal)
{
	struct user_regs_struct user;
	uint64_t argument, blocked;

	/* First, so that no signal is relabelled that a handler is going to see. */
	if (signal && is_handled(tid, signal))
		return;
	if (!register_set(PTRACE_GETREGSET, tid, NT_PRSTATUS, &user, sizeof user) ||
	    !read_first_argument(tid, &argument) ||
	    ptrace(PTRACE_GETSIGMASK, tid, sizeof blocked, &blocked))
		return;

	bool vouched =
		is_event_queue(tid, state->syscall, argument) && !was_signalled_here(tid, &user);
	/* Read last, so that as few signals as may be arrive unseen. */
	struct task_signals signals;
	if (!task_read_signals(tid, &signals) || signals.due & signals.caught)
		return;
	if (!vouched && (signals.caught & ~LIBC_SIGNALS || was_signalled_here(tid, &user)))
		return;

	/* epoll_pwait's own mask is still in force.  What that lets in must wait for the call. */
	ptrace(PTRACE_SETSIGMASK, tid, sizeof blocked, &blocked);
	user.regs[0] = argument;
	user.pc -= ARM64_INSTRUCTION;
	register_set(PTRACE_SETREGSET, tid, NT_PRSTATUS, &user, sizeof user);
}

/* The kernel switches to restart_syscall only if pc is still what it has set. */
void registers_avoid_restart_syscall(pid_t tid)
{
	struct user_regs_struct user;

	if (!register_set(PTRACE_GETREGSET, tid, NT_PRSTATUS, &user, sizeof user))
		return;
	user.pc |= ADDRESS_TAG;
	register_set(PTRACE_SETREGSET, tid, NT_PRSTATUS, &user, sizeof user);
}

bool registers_confirm_call(pid_t tid, struct thread_state *state)
{
	struct user_regs_struct user;

	return register_set(PTRACE_GETREGSET, tid, NT_PRSTATUS, &user, sizeof user) &&
	       !was_signalled_here(tid, &user) && read_first_argument(tid, &state->arguments[0]);
}

static bool set_registers(pid_t tid, addr_t pc, uint64_t x0, const uint64_t *arguments)
{
	struct user_regs_struct user;

	if (!register_set(PTRACE_GETREGSET, tid, NT_PRSTATUS, &user, sizeof user))
		return false;
	memcpy(user.regs, arguments, CPU_ARGUMENT_COUNT * sizeof *arguments);
	user.regs[0] = x0;
	user.pc = pc;
	return register_set(PTRACE_SETREGSET, tid, NT_PRSTATUS, &user, sizeof user);
}

bool registers_set_call(pid_t tid, const struct thread_state *state, const uint64_t *arguments)
{
	return set_registers(tid, state->regs.pc - ARM64_INSTRUCTION, arguments[0], arguments);
}

void registers_set_result(pid_t tid, const struct thread_state *state, int64_t result)
{
	set_registers(tid, state->regs.pc, (uint64_t)result, state->arguments);
}

#endif
