#include "remote/process/syscalls.h"

#include <string.h>
#include <sys/syscall.h>
#include <time.h>

#include "base/guard.h"
#include "base/text.h"
#include "remote/process/descriptors.h"

/* Newer than some headers; the same on every CPU. */
#ifndef SYS_io_uring_enter
#define SYS_io_uring_enter 426
#endif
#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif
#ifndef SYS_futex_waitv
#define SYS_futex_waitv 449
#endif

/* musl makes these macros, which would change the names in the table. */
#undef pread64
#undef pwrite64

/* From futex(2); a C library need not come with the kernel's headers. */
enum {
	FUTEX_WAIT = 0,
	FUTEX_PRIVATE_FLAG = 128,
	FUTEX_CLOCK_REALTIME = 256,
	FUTEX_CMD_MASK = ~(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME),
};

enum {
	SHORT_TIMEOUT_MS = 10, /* A second one of these is no worse than a busy CPU. */
};

#define CALL(name, ...) [SYS_##name] = { #name, .effect = __VA_ARGS__ }
#define ON_FILE(name) CALL(name, STOP_EFFECT_UNKNOWN, .descriptors = IN_FIRST_ARGUMENT)
#define ON_SOCKET(name) CALL(name, STOP_FAILS_IF_TIMED, .descriptors = IN_FIRST_ARGUMENT)
#define TRANSFER(name, kind, layout, ...)                                 \
	CALL(name, STOP_FAILS_IF_TIMED, .descriptors = IN_FIRST_ARGUMENT, \
	     .transfer = { TRANSFER_##kind, LAYOUT_##layout, __VA_ARGS__ })

static const struct syscall syscalls[] = {
	CALL(getrandom, STOP_EFFECT_UNKNOWN, .transfer = { TRANSFER_RANDOM, .data = 0 }),
	TRANSFER(read, READ, BUFFER, .data = 1),
	TRANSFER(pread64, READ, BUFFER, .data = 1),
	TRANSFER(readv, READ, VECTORS, .data = 1),
	TRANSFER(preadv, READ, VECTORS, .data = 1),
	TRANSFER(preadv2, READ, VECTORS, .data = 1),
	TRANSFER(recvfrom, READ, BUFFER, .data = 1, .message_flags = 3),
	TRANSFER(recvmsg, READ, MESSAGE, .data = 1, .message_flags = 2),
	TRANSFER(recvmmsg, READ, MESSAGES, .data = 1, .message_flags = 3),
	TRANSFER(write, WRITE, BUFFER, .data = 1),
	TRANSFER(pwrite64, WRITE, BUFFER, .data = 1),
	TRANSFER(writev, WRITE, VECTORS, .data = 1),
	TRANSFER(pwritev, WRITE, VECTORS, .data = 1),
	TRANSFER(pwritev2, WRITE, VECTORS, .data = 1),
	TRANSFER(sendto, WRITE, BUFFER, .data = 1, .message_flags = 3),
	TRANSFER(sendmsg, WRITE, MESSAGE, .data = 1, .message_flags = 2),
	TRANSFER(sendmmsg, WRITE, MESSAGES, .data = 1, .message_flags = 3),
	TRANSFER(sendfile, COPY, LENGTH, .data = 3, .descriptor = 0),
	TRANSFER(splice, COPY, LENGTH, .data = 4, .descriptor = 2),
	TRANSFER(copy_file_range, COPY, LENGTH, .data = 4, .descriptor = 2),

	ON_SOCKET(accept),
	ON_SOCKET(accept4),
	ON_SOCKET(connect),
	CALL(epoll_pwait, STOP_FAILS, .descriptors = IN_EVENT_QUEUE),
	CALL(epoll_pwait2, STOP_FAILS, .descriptors = IN_EVENT_QUEUE),
	CALL(io_uring_enter, STOP_FAILS, .descriptors = IN_EVENT_QUEUE),
	CALL(io_getevents, STOP_FAILS),
	CALL(rt_sigtimedwait, STOP_FAILS),
	CALL(semop, STOP_FAILS),
	CALL(semtimedop, STOP_FAILS),

	CALL(ppoll, STOP_RESUMES, .descriptors = IN_POLL_ARRAY),
	CALL(pselect6, STOP_RESUMES, .descriptors = IN_SELECT_SETS),
	CALL(futex_waitv, STOP_RESUMES),
	CALL(wait4, STOP_RESUMES),
	CALL(waitid, STOP_RESUMES),
	CALL(rt_sigsuspend, STOP_RESUMES),
	CALL(restart_syscall, STOP_RESUMES),
	CALL(futex, STOP_USES_RESTART_SYSCALL),
	CALL(nanosleep, STOP_USES_RESTART_SYSCALL),
	CALL(clock_nanosleep, STOP_USES_RESTART_SYSCALL),

	ON_FILE(ioctl),
	ON_FILE(fsync),
	ON_FILE(fdatasync),
	ON_FILE(flock),
	ON_FILE(fcntl),
	ON_FILE(getdents64),
	CALL(close, STOP_EFFECT_UNKNOWN),
	CALL(openat, STOP_EFFECT_UNKNOWN),
	CALL(msgrcv, STOP_EFFECT_UNKNOWN),
#ifdef SYS_poll /* arm64 has only their successors. */
	CALL(poll, STOP_USES_RESTART_SYSCALL, .descriptors = IN_POLL_ARRAY),
	CALL(select, STOP_RESUMES, .descriptors = IN_SELECT_SETS),
	CALL(epoll_wait, STOP_FAILS, .descriptors = IN_EVENT_QUEUE),
	CALL(pause, STOP_RESUMES),
	CALL(open, STOP_EFFECT_UNKNOWN),
#endif
};

/* The kernel's functions in which those calls sleep.  A name is a prefix, because compilers add
 * suffixes such as ".constprop.0". */
static const struct wchan {
	const char *name;
	enum stop_effect effect;
} wchans[] = {
	{ "futex_wait", STOP_USES_RESTART_SYSCALL },
	{ "futex_do_wait", STOP_USES_RESTART_SYSCALL },
	{ "hrtimer_nanosleep", STOP_USES_RESTART_SYSCALL },
	{ "do_nanosleep", STOP_USES_RESTART_SYSCALL },
	{ "poll_schedule_timeout", STOP_USES_RESTART_SYSCALL },
	{ "do_sys_poll", STOP_USES_RESTART_SYSCALL },
	{ "do_poll", STOP_USES_RESTART_SYSCALL },
	{ "do_select", STOP_RESUMES },
	{ "core_sys_select", STOP_RESUMES },
	{ "pipe_read", STOP_RESUMES },
	{ "anon_pipe_read", STOP_RESUMES },
	{ "do_wait", STOP_RESUMES },
	{ "sigsuspend", STOP_RESUMES },
	{ "sk_", STOP_FAILS_IF_TIMED },
	{ "sock_", STOP_FAILS_IF_TIMED },
	{ "inet_", STOP_FAILS_IF_TIMED },
	{ "unix_", STOP_FAILS_IF_TIMED },
	{ "skb_", STOP_FAILS_IF_TIMED },
	{ "__skb_", STOP_FAILS_IF_TIMED },
	{ "wait_woken", STOP_FAILS_IF_TIMED },
};

const struct syscall *syscall_find(long number)
{
	static const struct syscall unknown;

	return (size_t)number < ARRAY_SIZE(syscalls) ? &syscalls[number] : &unknown;
}

bool syscall_needs_restart(long number)
{
	enum stop_effect effect = syscall_find(number)->effect;

	return effect == STOP_FAILS || effect == STOP_FAILS_IF_TIMED;
}

bool syscall_is_wait(long number)
{
	enum stop_effect effect = syscall_find(number)->effect;

	return effect != STOP_EFFECT_UNKNOWN && effect != STOP_FAILS_IF_TIMED;
}

bool syscall_is_filtered(pid_t tid)
{
	AUTO(free) char *status = proc_read_file("%d/status", tid);

	return !status || strtol(proc_status_field(status, "Seccomp"), NULL, 10);
}

/* Whether the call would wait for too long if it were run again with the same arguments. */
static bool has_relative_timeout(const struct proc_syscall *call)
{
	const uint64_t *arguments = call->arguments;

	switch (call->number) {
	case SYS_futex:
		return arguments[3] && (arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT;
	case SYS_clock_nanosleep:
		return !(arguments[1] & TIMER_ABSTIME);
#ifdef SYS_poll
	case SYS_poll:
		return (int)arguments[2] >= 0;
	case SYS_epoll_wait:
#endif
	case SYS_epoll_pwait:
		return (int)arguments[3] >= 0;
	default:
		return true;
	}
}

bool syscall_survives_stop(pid_t tid, const struct proc_syscall *call)
{
	const struct syscall *known = syscall_find(call->number);

	switch (known->effect) {
	case STOP_RESUMES:
		return true;
	case STOP_USES_RESTART_SYSCALL:
		return !has_relative_timeout(call) || !syscall_is_filtered(tid);
	case STOP_FAILS:
		return !has_relative_timeout(call);
	default:
		return known->transfer.kind == TRANSFER_READ &&
		       descriptor_kind(tid, (int)call->arguments[0]) == DESCRIPTOR_PIPE;
	}
}

bool syscall_may_time_out_twice(pid_t tid, const struct proc_syscall *call)
{
	const struct syscall *known = syscall_find(call->number);

	/* Whether a socket has a timeout cannot be seen from outside. */
	if (known->effect == STOP_FAILS_IF_TIMED)
		return descriptor_kind(tid, (int)call->arguments[0]) == DESCRIPTOR_SOCKET;
	return known->effect == STOP_USES_RESTART_SYSCALL && known->descriptors == IN_POLL_ARRAY &&
	       (int)call->arguments[2] > SHORT_TIMEOUT_MS && syscall_is_filtered(tid);
}

static const struct wchan *wchan_find(pid_t tid)
{
	static const struct wchan unknown = { .name = "" };
	AUTO(free) char *name = proc_read_file("%d/wchan", tid);

	for (size_t i = 0; name && i < ARRAY_SIZE(wchans); i++)
		if (text_starts_with(name, wchans[i].name))
			return &wchans[i];
	return &unknown;
}

bool wchan_survives_stop(pid_t tid)
{
	enum stop_effect effect = wchan_find(tid)->effect;

	return effect == STOP_RESUMES ||
	       (effect == STOP_USES_RESTART_SYSCALL && !syscall_is_filtered(tid));
}

bool wchan_may_time_out_twice(pid_t tid)
{
	const struct wchan *wchan = wchan_find(tid);

	return wchan->effect == STOP_FAILS_IF_TIMED ||
	       (strstr(wchan->name, "poll") && syscall_is_filtered(tid));
}

bool wchan_is_missing(pid_t tid)
{
	AUTO(free) char *name = proc_read_file("%d/wchan", tid);

	return name && strcmp(name, "0") == 0;
}
