/* The least that a ptrace sampler can do: stop a thread, read its registers and
 * let it go.  The pause that this causes is the floor for lspy's.
 * Usage: bare_stop PID RATE */
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <time.h>

int main(int argc, char **argv)
{
	struct user_regs_struct regs;
	struct timespec now;
	int status;

	if (argc != 3)
		return 2;

	pid_t pid = (pid_t)strtol(argv[1], NULL, 10);
	long period = 1000000000 / strtol(argv[2], NULL, 10);
	if (ptrace(PTRACE_SEIZE, pid, 0L, 0L)) {
		perror("bare_stop");
		return 1;
	}
	for (;;) {
		/* On a grid, so that it keeps its rate but never catches up after a suspension. */
		clock_gettime(CLOCK_MONOTONIC, &now);
		nanosleep(&(struct timespec){ .tv_nsec = period - now.tv_nsec % period }, NULL);
		ptrace(PTRACE_INTERRUPT, pid, 0L, 0L);
		if (waitpid(pid, &status, __WALL) < 0 || !WIFSTOPPED(status))
			return 0;
		ptrace(PTRACE_GETREGSET, pid, (long)NT_PRSTATUS,
		       &(struct iovec){ &regs, sizeof regs });
		ptrace(PTRACE_CONT, pid, 0L, status >> 16 ? 0L : (long)WSTOPSIG(status));
	}
}
