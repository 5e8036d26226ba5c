/* Preloaded into lspy.  Once it has read 4 MiB of a process, it kills the process KILL_PID, or
 * else interrupts lspy.  At the end it says how much more was read. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	THRESHOLD = 4 << 20
};

static long total;

/* From another process, since lspy ignores the signals that it causes itself. */
static void interrupt(void)
{
	pid_t child = fork();

	if (!child)
		_exit(kill(getppid(), SIGINT));
	waitpid(child, NULL, 0);
}

ssize_t preadv(int fd, const struct iovec *vectors, int count, off_t offset)
{
	const char *victim = getenv("KILL_PID");
	long size = syscall(SYS_preadv, fd, vectors, count, offset, 0);
	long before = total;

	total += size > 0 ? size : 0;
	if (before >= THRESHOLD || total < THRESHOLD)
		return size;
	if (!victim) {
		interrupt();
		return size;
	}
	kill((pid_t)strtol(victim, NULL, 10), SIGKILL);
	while (syscall(SYS_preadv, fd, vectors, count, offset, 0) > 0)
		usleep(1000);
	return 0;
}

__attribute__((destructor)) static void report(void)
{
	fprintf(stderr, "read afterwards: %ld\n", total - THRESHOLD);
}
