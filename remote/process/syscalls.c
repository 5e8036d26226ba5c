#include "remote/process/syscalls.h"

#include <string.h>
#include <sys/syscall.h>

#include "base/guard.h"
#include "remote/process/descriptors.h"

/* Newer than some headers; the same on every CPU. */
enum {
	IO_URING_ENTER = 426,
	EPOLL_PWAIT2 = 441,
	FUTEX_WAITV = 449
};

static bool is_epoll(long number)
{
#ifdef SYS_epoll_wait
	if (number == SYS_epoll_wait)
		return true;
#endif
	return number == SYS_epoll_pwait;
}

bool syscall_is_resumed_wait(long number)
{
	switch (number) {
#ifdef SYS_poll
	case SYS_poll:
	case SYS_select:
	case SYS_pause:
#endif
	case SYS_ppoll:
	case SYS_pselect6:
	case SYS_nanosleep:
	case SYS_clock_nanosleep:
	case SYS_futex:
	case FUTEX_WAITV:
	case SYS_wait4:
	case SYS_waitid:
	case SYS_rt_sigsuspend:
	case SYS_restart_syscall:
		return true;
	default:
		return false;
	}
}

/* These take a timeout from their socket, if the first argument is one. */
static bool is_transfer(long number)
{
	switch (number) {
	case SYS_accept:
	case SYS_accept4:
	case SYS_connect:
	case SYS_read:
	case SYS_readv:
	case SYS_recvfrom:
	case SYS_recvmsg:
	case SYS_recvmmsg:
	case SYS_write:
	case SYS_writev:
	case SYS_sendto:
	case SYS_sendmsg:
	case SYS_sendmmsg:
	case SYS_sendfile:
	case SYS_splice:
		return true;
	default:
		return false;
	}
}

/* A list, because some calls, such as close, have had their effect when they say EINTR. */
bool syscall_needs_restart(long number)
{
	switch (number) {
	case EPOLL_PWAIT2:
	case IO_URING_ENTER:
	case SYS_io_getevents:
	case SYS_rt_sigtimedwait:
	case SYS_semop:
	case SYS_semtimedop:
		return true;
	default:
		return is_epoll(number) || is_transfer(number);
	}
}

const char *syscall_queue_kind(long number)
{
	if (number == IO_URING_ENTER)
		return "anon_inode:[io_uring]";
	return is_epoll(number) || number == EPOLL_PWAIT2 ? "anon_inode:[eventpoll]" : NULL;
}

static bool works_on(const struct task *task, const struct proc_syscall *call,
		     enum descriptor_kind kind)
{
	return descriptor_kind(task, (int)call->arguments[0]) == kind;
}

bool syscall_is_on_socket(const struct task *task, const struct proc_syscall *call)
{
	return is_transfer(call->number) && works_on(task, call, DESCRIPTOR_SOCKET);
}

bool syscall_survives_stop(const struct task *task, const struct proc_syscall *call)
{
	/* A restart begins the timeout anew, so there must be none. */
	if (is_epoll(call->number))
		return (int)call->arguments[3] < 0;
	if (call->number == SYS_read || call->number == SYS_readv)
		return works_on(task, call, DESCRIPTOR_PIPE);
	return syscall_is_resumed_wait(call->number);
}

bool syscall_is_wait(long number)
{
	bool is_other_wait = syscall_needs_restart(number) && !is_transfer(number);

	return is_other_wait || syscall_is_resumed_wait(number);
}

/* By prefix, because compilers add suffixes such as ".constprop.0". */
static bool sleeps_in(const struct task *task, const char *const *channels, size_t count)
{
	AUTO(free) char *channel = proc_read_file("%d/task/%d/wchan", task->pid, task->tid);

	for (size_t i = 0; channel && i < count; i++)
		if (strncmp(channel, channels[i], strlen(channels[i])) == 0)
			return true;
	return false;
}

bool syscall_channel_is_pending(const struct task *task)
{
	static const char *const channels[] = { "0" };

	return sleeps_in(task, channels, ARRAY_SIZE(channels));
}

bool syscall_channel_is_on_socket(const struct task *task)
{
	static const char *const channels[] = {
		"sk_", "sock_", "inet_", "unix_", "skb_", "__skb_", "wait_woken",
	};

	return sleeps_in(task, channels, ARRAY_SIZE(channels));
}

bool syscall_channel_survives_stop(const struct task *task)
{
	static const char *const channels[] = {
		"futex_wait",
		"futex_do_wait",
		"hrtimer_nanosleep",
		"do_nanosleep",
		"poll_schedule_timeout",
		"do_sys_poll",
		"do_poll",
		"do_select",
		"core_sys_select",
		"pipe_read",
		"anon_pipe_read",
		"do_wait",
		"sigsuspend",
	};

	return sleeps_in(task, channels, ARRAY_SIZE(channels));
}
