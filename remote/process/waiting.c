#include "remote/process/waiting.h"

#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/guard.h"
#include "base/text.h"
#include "remote/process/syscalls.h"

enum {
	SHOWN_MAX = 4,
	SEARCHED_MAX = 1024,
	SELECT_SETS = 2, /* for reading, and for writing */
};

/* The first descriptors that a call waits on.  One more than is shown tells that there are more. */
struct awaited {
	const struct task *task;
	size_t count;
	int fds[SHOWN_MAX + 1];
	char *links[SHOWN_MAX + 1];
};

static void awaited_guard(struct awaited *awaited)
{
	for (size_t i = 0; i < awaited->count; i++)
		free(awaited->links[i]);
}

static void add_descriptor(struct awaited *awaited, int fd)
{
	const struct task *task = awaited->task;

	if (fd < 0 || awaited->count > SHOWN_MAX)
		return;

	AUTO(free) char *target = proc_read_link("%d/task/%d/fd/%d", task->pid, task->tid, fd);
	/* A runtime adds one of these to each wait, so that it can wake the thread. */
	if (!target || !strcmp(target, "anon_inode:[eventfd]"))
		return;
	awaited->fds[awaited->count] = fd;
	awaited->links[awaited->count] = TAKE(target);
	awaited->count++;
}

static void add_polled(struct awaited *awaited, struct memory *memory,
		       const struct proc_syscall *call)
{
	struct pollfd entries[SEARCHED_MAX];
	size_t count = MIN((uint32_t)call->arguments[1], SEARCHED_MAX);

	if (!count || !mem_read(memory, call->arguments[0], entries, count * sizeof *entries))
		return;
	for (size_t i = 0; i < count; i++)
		add_descriptor(awaited, entries[i].fd);
}

static void add_selected(struct awaited *awaited, struct memory *memory,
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
			add_descriptor(awaited, fd);
}

static void add_all(struct awaited *awaited, struct memory *memory, const struct proc_syscall *call)
{
	const struct syscall *known = syscall_find(call->number);

	if (known->descriptors == IN_FIRST_ARGUMENT)
		add_descriptor(awaited, (int)call->arguments[0]);
	else if (known->descriptors == IN_POLL_ARRAY)
		add_polled(awaited, memory, call);
	else if (known->descriptors == IN_SELECT_SETS)
		add_selected(awaited, memory, call);
}

bool waiting_describe(struct task *task, struct memory *memory, struct peers *peers,
		      struct waiting *waiting)
{
	AUTO(awaited) struct awaited awaited = { .task = task };
	struct proc_syscall call;

	if (!task_read_syscall(task, &call) || call.number < 0)
		return false;

	const char *name = syscall_find(call.number)->name;
	if (name)
		snprintf(waiting->call, sizeof waiting->call, "%s", name);
	else
		snprintf(waiting->call, sizeof waiting->call, "system call %ld", call.number);
	waiting->on[0] = '\0';
	add_all(&awaited, memory, &call);
	for (size_t i = 0; i < awaited.count; i++) {
		AUTO(free) char *socket = peers_describe(peers, task, awaited.links[i]);
		AUTO(free)
		char *text =
			xasprintf("fd %d (%s)", awaited.fds[i], socket ? socket : awaited.links[i]);

		text_fit(waiting->on, sizeof waiting->on, "%s%s%s", waiting->on, i ? ", " : "",
			 i == SHOWN_MAX ? "..." : text);
	}
	return true;
}

char *waiting_only_socket(struct task *task, struct memory *memory, int *fd)
{
	AUTO(awaited) struct awaited awaited = { .task = task };
	struct proc_syscall call;

	if (task_read_syscall(task, &call) && call.number >= 0)
		add_all(&awaited, memory, &call);
	*fd = awaited.fds[0];
	return awaited.count == 1 && peers_is_socket(awaited.links[0]) ? TAKE(awaited.links[0])
								       : NULL;
}
