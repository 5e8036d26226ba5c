/* Preloaded into lspy: once in LATE_EVERY releases of a thread, it loses its CPU for LATE_US. */
#define _GNU_SOURCE
#include <stdarg.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

long ptrace(enum __ptrace_request request, ...)
{
	static unsigned releases;
	va_list list;

	va_start(list, request);
	pid_t tid = va_arg(list, pid_t);
	void *address = va_arg(list, void *), *data = va_arg(list, void *);
	va_end(list);

	/* The kernel stores a peeked word, where the C library returns it. */
	long word;
	if (request == PTRACE_PEEKTEXT || request == PTRACE_PEEKDATA)
		return syscall(SYS_ptrace, request, tid, address, &word) ? -1 : word;

	long result = syscall(SYS_ptrace, request, tid, address, data);
	if (request == PTRACE_DETACH && ++releases % LATE_EVERY == 0)
		usleep(LATE_US);
	return result;
}
