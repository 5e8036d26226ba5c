#include "remote/process/registers.h"

#ifdef __aarch64__

#include <elf.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "remote/process/registers_arm64.h"
#include "remote/process/syscalls.h"

enum {
	SYSCALL_COUNT_MAX = 1024,
};

#define SVC 0xd4000001u
#define MOV_SIGRETURN_TO_X8 0xd2801168u

bool arm64_register_set(int request, pid_t tid, long type, void *set, size_t size)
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
	if (!arm64_register_set(PTRACE_GETREGSET, tid, NT_PRSTATUS, &user, sizeof user) ||
	    !arm64_register_set(PTRACE_GETREGSET, tid, NT_ARM_TLS, &state->thread_pointer,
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

#endif
