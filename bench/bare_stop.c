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
	struct timespec next;
	int status;

	if (argc != 3)
		return 2;

	pid_t pid = (pid_t)strtol(argv[1], NULL, 10);
	long period = 1000000000 / strtol(argv[2], NULL, 10);
	if (ptrace(PTRACE_SEIZE, pid, 0L, 0L)) {
		perror("bare_stop");
		return 1;
	}
	for (clock_gettime(CLOCK_MONOTONIC, &next);;) {
		next.tv_sec += (next.tv_nsec + period) / 1000000000;
		next.tv_nsec = (next.tv_nsec + period) % 1000000000;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
		ptrace(PTRACE_INTERRUPT, pid, 0L, 0L);
		if (waitpid(pid, &status, __WALL) < 0 || !WIFSTOPPED(status))
			return 0;
		ptrace(PTRACE_GETREGSET, pid, (long)NT_PRSTATUS,
		       &(struct iovec){ &regs, sizeof regs });
		ptrace(PTRACE_CONT, pid, 0L, status >> 16 ? 0L : (long)WSTOPSIG(status));
	}
}
