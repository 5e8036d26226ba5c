#include "remote/process/waiting.h"

#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "base/guard.h"

/* Where a call has the descriptors that it waits on. */
enum descriptors_in {
	IN_NOTHING,
	IN_FIRST_ARGUMENT,
	IN_POLL_ARRAY,
	IN_SELECT_SETS,
};

#define CALL(name, descriptors)                \
	{                                      \
		SYS_##name, #name, descriptors \
	}

static const struct call {
	long number;
	const char *name;
	enum descriptors_in descriptors;
} calls[] = {
	CALL(read, IN_FIRST_ARGUMENT),
	CALL(readv, IN_FIRST_ARGUMENT),
	CALL(pread64, IN_FIRST_ARGUMENT),
	CALL(preadv, IN_FIRST_ARGUMENT),
	CALL(write, IN_FIRST_ARGUMENT),
	CALL(writev, IN_FIRST_ARGUMENT),
	CALL(pwrite64, IN_FIRST_ARGUMENT),
	CALL(pwritev, IN_FIRST_ARGUMENT),
	CALL(recvfrom, IN_FIRST_ARGUMENT),
	CALL(recvmsg, IN_FIRST_ARGUMENT),
	CALL(recvmmsg, IN_FIRST_ARGUMENT),
	CALL(sendto, IN_FIRST_ARGUMENT),
	CALL(sendmsg, IN_FIRST_ARGUMENT),
	CALL(sendmmsg, IN_FIRST_ARGUMENT),
	CALL(accept, IN_FIRST_ARGUMENT),
	CALL(accept4, IN_FIRST_ARGUMENT),
	CALL(connect, IN_FIRST_ARGUMENT),
	CALL(sendfile, IN_FIRST_ARGUMENT),
	CALL(splice, IN_FIRST_ARGUMENT),
	CALL(ioctl, IN_FIRST_ARGUMENT),
	CALL(fsync, IN_FIRST_ARGUMENT),
	CALL(fdatasync, IN_FIRST_ARGUMENT),
	CALL(flock, IN_FIRST_ARGUMENT),
	CALL(fcntl, IN_FIRST_ARGUMENT),
	CALL(getdents64, IN_FIRST_ARGUMENT),
	CALL(close, IN_NOTHING),
	CALL(ppoll, IN_POLL_ARRAY),
	CALL(pselect6, IN_SELECT_SETS),
	CALL(epoll_pwait, IN_NOTHING),
	CALL(openat, IN_NOTHING),
	CALL(futex, IN_NOTHING),
	CALL(nanosleep, IN_NOTHING),
	CALL(clock_nanosleep, IN_NOTHING),
	CALL(restart_syscall, IN_NOTHING),
	CALL(wait4, IN_NOTHING),
	CALL(waitid, IN_NOTHING),
	CALL(rt_sigsuspend, IN_NOTHING),
	CALL(rt_sigtimedwait, IN_NOTHING),
	CALL(semop, IN_NOTHING),
	CALL(semtimedop, IN_NOTHING),
	CALL(msgrcv, IN_NOTHING),
	CALL(io_getevents, IN_NOTHING),
#ifdef SYS_poll
	CALL(poll, IN_POLL_ARRAY),
	CALL(select, IN_SELECT_SETS),
	CALL(epoll_wait, IN_NOTHING),
	CALL(pause, IN_NOTHING),
	CALL(open, IN_NOTHING),
#endif
#ifdef SYS_epoll_pwait2
	CALL(epoll_pwait2, IN_NOTHING),
#endif
#ifdef SYS_io_uring_enter
	CALL(io_uring_enter, IN_NOTHING),
#endif
};

enum {
	SHOWN_MAX = 4,
	SEARCHED_MAX = 1024,
	SELECT_SETS = 2, /* for reading, and for writing */
};

struct description {
	const struct task *task;
	struct peers *peers;
	struct waiting *waiting;
	size_t count;
};

static void append(struct description *description, const char *text)
{
	char *on = description->waiting->on;
	size_t length = strlen(on);

	snprintf(on + length, WAITING_ON_SIZE - length, "%s%s", length ? ", " : "", text);
}

static void add_descriptor(struct description *description, int fd)
{
	const struct task *task = description->task;

	if (fd < 0 || description->count > SHOWN_MAX)
		return;

	AUTO(free) char *target = proc_read_link("%d/task/%d/fd/%d", task->pid, task->tid, fd);
	/* A runtime adds one of these to each wait, so that it can wake the thread. */
	if (!target || !strcmp(target, "anon_inode:[eventfd]"))
		return;

	AUTO(free) char *socket = peers_describe(description->peers, task, target);
	AUTO(free) char *text = xasprintf("fd %d (%s)", fd, socket ? socket : target);
	append(description, description->count == SHOWN_MAX ? "..." : text);
	description->count++;
}

static void add_polled(struct description *description, struct memory *memory,
		       const struct proc_syscall *call)
{
	struct pollfd entries[SEARCHED_MAX];
	size_t count = MIN((uint32_t)call->arguments[1], SEARCHED_MAX);

	if (!count || !mem_read(memory, call->arguments[0], entries, count * sizeof *entries))
		return;
	for (size_t i = 0; i < count; i++)
		add_descriptor(description, entries[i].fd);
}

static void add_selected(struct description *description, struct memory *memory,
			 const struct proc_syscall *call)
{
	uint8_t sets[SELECT_SETS][SEARCHED_MAX / CHAR_BIT] = { 0 };
	int count = (int)MIN((uint32_t)call->arguments[0], SEARCHED_MAX);

	for (size_t set = 0; set < SELECT_SETS; set++)
		if (count && call->arguments[1 + set])
			mem_read(memory, call->arguments[1 + set], sets[set],
				 howmany(count, CHAR_BIT));
	for (int fd = 0; fd < count; fd++)
		if ((sets[0][fd / CHAR_BIT] | sets[1][fd / CHAR_BIT]) >> fd % CHAR_BIT & 1)
			add_descriptor(description, fd);
}

static const struct call *find_call(long number)
{
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		if (calls[i].number == number)
			return &calls[i];
	return NULL;
}

bool waiting_describe(const struct task *task, struct memory *memory, struct peers *peers,
		      struct waiting *waiting)
{
	struct description description = { task, peers, .waiting = waiting };
	struct proc_syscall call;

	if (!task_read_syscall(task, &call) || call.number < 0)
		return false;

	const struct call *known = find_call(call.number);
	waiting->on[0] = '\0';
	if (!known) {
		snprintf(waiting->call, sizeof waiting->call, "system call %ld", call.number);
		return true;
	}
	snprintf(waiting->call, sizeof waiting->call, "%s", known->name);
	if (known->descriptors == IN_FIRST_ARGUMENT)
		add_descriptor(&description, (int)call.arguments[0]);
	else if (known->descriptors == IN_POLL_ARRAY)
		add_polled(&description, memory, &call);
	else if (known->descriptors == IN_SELECT_SETS)
		add_selected(&description, memory, &call);
	return true;
}
