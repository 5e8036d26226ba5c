/* Preloaded into lspy, it stands in for another kernel, or for a bad moment.  The variables:
 *
 *   HIDE="sched NSpid"   these files of /proc do not exist, and these lines of status
 *   WAIT=old             waitid is as before Linux 4.7
 *   WAIT=event           it gives only the ptrace event, as newer gVisor does
 *   WAIT=killed          it reports a stop as a death, as older gVisor does
 *   WAIT=deaf            it never reports a stop
 *   FAIL=CALL            waitid, or the ptrace request of that name, fails with EIO
 *   FAIL_EVERY=N         ... but only one time in N
 *   RETURN=N             a stop finds that read() has just returned N, and as on gVisor's KVM
 *                        platform, that has replaced the number of the call
 *   MISHAP=WHAT          stop, segv, overflow or memory befalls lspy during a hold
 *   MISHAP_AT=N          ... the Nth one
 *   THEN=segv            after that, it crashes again when it asks for the time of day */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static long holds;

/* The command that lspy starts gets the real kernel. */
__attribute__((constructor)) static void keep_to_lspy(void)
{
	unsetenv("LD_PRELOAD");
}

static bool is_set(const char *variable, const char *value)
{
	return getenv(variable) && strcmp(getenv(variable), value) == 0;
}

static long number(const char *variable)
{
	return getenv(variable) ? strtol(getenv(variable), NULL, 10) : 1;
}

static bool is_hidden(const char *name, size_t length)
{
	char list[256], word[256];

	snprintf(list, sizeof list, " %s ", getenv("HIDE") ? getenv("HIDE") : "");
	snprintf(word, sizeof word, " %.*s ", (int)length, name);
	return strstr(list, word);
}

static int without_hidden_lines(int fd)
{
	FILE *original = fdopen(fd, "r");
	int copy = memfd_create("status", MFD_CLOEXEC);
	char line[4096];

	while (fgets(line, sizeof line, original))
		if (!is_hidden(line, strcspn(line, ":")))
			dprintf(copy, "%s", line);
	fclose(original);
	lseek(copy, 0, SEEK_SET);
	return copy;
}

static void crash(void)
{
	*(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 0;
}

int open(const char *path, int flags, ...)
{
	va_list rest;

	va_start(rest, flags);

	int mode = va_arg(rest, int);
	const char *name = strncmp(path, "/proc/", 6) == 0 ? strrchr(path, '/') + 1 : "-";

	va_end(rest);
	if (is_hidden(name, strlen(name))) {
		errno = ENOENT;
		return -1;
	}

	int fd = (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
	return fd >= 0 && strcmp(name, "status") == 0 ? without_hidden_lines(fd) : fd;
}

time_t time(time_t *result)
{
	struct timespec now;

	if (is_set("THEN", "segv") && holds >= number("MISHAP_AT"))
		crash();
	clock_gettime(CLOCK_REALTIME, &now);
	if (result)
		*result = now.tv_sec;
	return now.tv_sec;
}

static bool fails(const char *call)
{
	static long calls;

	if (!is_set("FAIL", call) || ++calls % number("FAIL_EVERY"))
		return false;
	errno = EIO;
	return true;
}

static bool is_first_thread(pid_t tid)
{
	return syscall(SYS_tgkill, tid, tid, 0) == 0;
}

int waitid(idtype_t type, id_t id, siginfo_t *event, int flags)
{
	bool is_on_tracer = syscall(SYS_gettid) != getpid();

	if (is_set("WAIT", "old") && flags & (__WALL | __WNOTHREAD)) {
		errno = EINVAL;
		return -1;
	}
	if (is_set("WAIT", "old") && type == P_PID && !is_first_thread((pid_t)id)) {
		errno = ECHILD;
		return -1;
	}
	if (is_on_tracer && fails("waitid"))
		return -1;

	int failed = (int)syscall(SYS_waitid, type, id, event, flags, NULL);
	if (failed || !event->si_pid || event->si_code != CLD_TRAPPED)
		return failed;
	if (is_set("WAIT", "event"))
		event->si_status >>= 8;
	if (is_set("WAIT", "killed")) {
		event->si_code = CLD_KILLED;
		event->si_status = 0x7f;
	}
	if (is_set("WAIT", "deaf"))
		event->si_pid = 0;
	return 0;
}

static int overflow(const volatile char *above)
{
	volatile char frame[4096] = { *above };

	return frame[0] ? 0 : overflow(frame) + frame[1];
}

static void have_mishap(void)
{
	if (++holds != number("MISHAP_AT"))
		return;
	if (is_set("MISHAP", "stop"))
		raise(SIGSTOP);
	if (is_set("MISHAP", "segv"))
		crash();
	if (is_set("MISHAP", "overflow"))
		overflow("");
	if (is_set("MISHAP", "memory")) {
		char text[64] = "";
		int fd = open("/proc/self/statm", O_RDONLY);
		rlim_t used = read(fd, text, sizeof text - 1) > 0 ? strtoul(text, NULL, 10) : 0;

		used *= (rlim_t)getpagesize();
		setrlimit(RLIMIT_AS, &(struct rlimit){ used, used });
		for (size_t size = 1 << 20; size >= 16; size /= 2)
			while (*(void *volatile *)&(void *){ malloc(size) })
				continue;
	}
}

static void end_read(pid_t tid)
{
#ifdef __x86_64__
	struct user_regs_struct user;

	if (syscall(SYS_ptrace, PTRACE_GETREGS, tid, 0L, &user) || user.orig_rax != SYS_read)
		return;
	user.orig_rax = user.rax = (unsigned long)number("RETURN");
	syscall(SYS_ptrace, PTRACE_SETREGS, tid, 0L, &user);
#endif
}

long ptrace(enum __ptrace_request request, ...)
{
	static const struct {
		enum __ptrace_request request;
		const char *name;
	} names[] = {
		{ PTRACE_SEIZE, "SEIZE" },           { PTRACE_INTERRUPT, "INTERRUPT" },
		{ PTRACE_GETSIGINFO, "GETSIGINFO" }, { PTRACE_GETREGSET, "GETREGSET" },
		{ PTRACE_DETACH, "DETACH" },
	};
	va_list rest;

	va_start(rest, request);

	pid_t tid = va_arg(rest, pid_t);
	void *address = va_arg(rest, void *), *data = va_arg(rest, void *);
	long word;

	va_end(rest);
	for (size_t i = 0; tid && i < sizeof names / sizeof *names; i++)
		if (request == names[i].request && fails(names[i].name))
			return -1;
	if (request == PTRACE_DETACH)
		have_mishap();
	if (request == PTRACE_GETREGSET && getenv("RETURN"))
		end_read(tid);
	if (request >= PTRACE_PEEKTEXT && request <= PTRACE_PEEKUSER)
		return syscall(SYS_ptrace, request, tid, address, &word) ? -1 : word;
	return syscall(SYS_ptrace, request, tid, address, data);
}
