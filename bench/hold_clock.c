/* Preloaded into a profiler, it times each hold: from just before PTRACE_INTERRUPT until the call
 * that lets the thread go has returned.  The nanoseconds go to the file $HOLD_CLOCK, a line each.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_SECOND 1000000000L

static int log_fd;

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

long ptrace(enum __ptrace_request request, ...)
{
	static long since;
	va_list list;

	va_start(list, request);
	pid_t tid = va_arg(list, pid_t);
	void *address = va_arg(list, void *);
	void *data = va_arg(list, void *);
	va_end(list);

	if (request == PTRACE_INTERRUPT)
		since = now_ns();

	long result = syscall(SYS_ptrace, request, tid, address, data);
	if (request == PTRACE_DETACH || request == PTRACE_CONT)
		dprintf(log_fd, "%ld\n", now_ns() - since);
	return result;
}
