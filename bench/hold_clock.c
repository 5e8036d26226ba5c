/* Preloaded into a profiler, it times each hold: from just before PTRACE_INTERRUPT until the call
 * that lets the thread go has returned.  Each gives a line in the file $HOLD_CLOCK: the nanoseconds
 * in all, until the stop, in ptrace from then on, and in reading memory; then the bytes read. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_SECOND 1000000000L

static int log_fd;
static struct hold {
	long since, stopping_ns, ptrace_ns, reading_ns, bytes;
} hold;

__attribute__((constructor)) static void open_log(void)
{
	log_fd = open(getenv("HOLD_CLOCK"), O_WRONLY | O_APPEND);
}

static long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

ssize_t process_vm_readv(pid_t pid, const struct iovec *lvec, unsigned long liovcnt,
			 const struct iovec *rvec, unsigned long riovcnt, unsigned long flags)
{
	long start = now_ns();
	long bytes = syscall(SYS_process_vm_readv, pid, lvec, liovcnt, rvec, riovcnt, flags);

	hold.reading_ns += now_ns() - start;
	hold.bytes += bytes;
	return bytes;
}

long ptrace(enum __ptrace_request request, ...)
{
	va_list list;

	va_start(list, request);
	pid_t tid = va_arg(list, pid_t);
	void *address = va_arg(list, void *);
	void *data = va_arg(list, void *);
	va_end(list);

	long start = now_ns();
	if (request == PTRACE_INTERRUPT)
		hold = (struct hold){ .since = start };
	else if (!hold.stopping_ns)
		hold.stopping_ns = start - hold.since;

	long result = syscall(SYS_ptrace, request, tid, address, data);
	long end = now_ns();
	if (request != PTRACE_INTERRUPT)
		hold.ptrace_ns += end - start;
	if (request == PTRACE_DETACH || request == PTRACE_CONT)
		dprintf(log_fd, "%ld %ld %ld %ld %ld\n", end - hold.since, hold.stopping_ns,
			hold.ptrace_ns, hold.reading_ns, hold.bytes);
	return result;
}
