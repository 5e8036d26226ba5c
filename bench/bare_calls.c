/* The system calls that any harmless sample needs, and no work on what they return: see that the
 * thread runs, stop it, copy 8 KiB of its stack, and leave it untraced.  Its CPU time is the floor
 * for lspy's.
 * Usage: bare_calls PID RATE */
#define _GNU_SOURCE
#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

static int open_task_file(pid_t pid, const char *name)
{
	char path[64];

	snprintf(path, sizeof path, "/proc/%d/task/%d/%s", pid, pid, name);
	return open(path, O_RDONLY);
}

static char *stack_pointer(const struct user_regs_struct *regs)
{
#ifdef __aarch64__
	return (char *)regs->sp;
#else
	return (char *)regs->rsp;
#endif
}

int main(int argc, char **argv)
{
	static char bytes[8192];
	struct user_regs_struct regs;
	int status;

	if (argc != 3)
		return 2;

	pid_t pid = (pid_t)strtol(argv[1], NULL, 10);
	int schedstat = open_task_file(pid, "schedstat"), stat = open_task_file(pid, "stat");
	for (;;) {
		usleep((useconds_t)(1000000 / strtol(argv[2], NULL, 10)));
		if (pread(schedstat, bytes, 1024, 0) < 0 || pread(stat, bytes, 1024, 0) < 0 ||
		    ptrace(PTRACE_SEIZE, pid, 0L, 0L) || ptrace(PTRACE_INTERRUPT, pid, 0L, 0L) ||
		    waitpid(pid, &status, __WALL) < 0 || !WIFSTOPPED(status))
			return 1;
		ptrace(PTRACE_GETREGSET, pid, (long)NT_PRSTATUS,
		       &(struct iovec){ &regs, sizeof regs });
		process_vm_readv(pid, &(struct iovec){ bytes, sizeof bytes }, 1,
				 &(struct iovec){ stack_pointer(&regs), sizeof bytes }, 1, 0);
		ptrace(PTRACE_DETACH, pid, 0L, status >> 16 ? 0L : (long)WSTOPSIG(status));
	}
}
