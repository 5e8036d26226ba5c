#include "remote/process/registers.h"

#ifdef __x86_64__

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

/* The kernel's own code for "restart, unless a handler runs". */
#define ERESTARTNOHAND 514L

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
		/* After an interrupt or a fault, this is some negative number. */
		.syscall = (long)user->orig_rax < 0 ? -1 : (long)user->orig_rax,
		.failed_with_eintr = (long)user->rax == -EINTR,
	};
}

bool registers_read(pid_t tid, struct thread_state *state)
{
	struct user_regs_struct user;
	struct iovec vector = { &user, sizeof user };

	if (ptrace(PTRACE_GETREGSET, tid, (long)NT_PRSTATUS, &vector) ||
	    vector.iov_len != sizeof user)
		return false;
	convert(&user, state);
	return true;
}

void registers_restart_syscall(pid_t tid, const struct thread_state *state)
{
	(void)state;
	ptrace(PTRACE_POKEUSER, tid, offsetof(struct user, regs.rax), -ERESTARTNOHAND);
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
