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

struct description {
	const struct task *task;
	/* Gets each descriptor with its link. */
	void (*add)(struct description *description, int fd, const char *link);
	size_t count;

	struct peers *peers;
	struct waiting *waiting;
	char *socket;
	int socket_fd;
};

static void append(struct description *description, const char *text)
{
	char *on = description->waiting->on;

	text_fit(on, WAITING_ON_SIZE, "%s%s%s", on, *on ? ", " : "", text);
}

static void describe(struct description *description, int fd, const char *link)
{
	AUTO(free) char *socket = peers_describe(description->peers, description->task, link);
	AUTO(free) char *text = xasprintf("fd %d (%s)", fd, socket ? socket : link);

	append(description, description->count == SHOWN_MAX ? "..." : text);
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
	description->add(description, fd, target);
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

static void add_all(struct description *description, struct memory *memory,
		    const struct proc_syscall *call)
{
	const struct syscall *known = syscall_find(call->number);

	if (known->descriptors == IN_FIRST_ARGUMENT)
		add_descriptor(description, (int)call->arguments[0]);
	else if (known->descriptors == IN_POLL_ARRAY)
		add_polled(description, memory, call);
	else if (known->descriptors == IN_SELECT_SETS)
		add_selected(description, memory, call);
}

bool waiting_describe(struct task *task, struct memory *memory, struct peers *peers,
		      struct waiting *waiting)
{
	struct description description = { task, describe, .peers = peers, .waiting = waiting };
	struct proc_syscall call;

	if (!task_read_syscall(task, &call) || call.number < 0)
		return false;

	const struct syscall *known = syscall_find(call.number);
	waiting->on[0] = '\0';
	if (!known->name) {
		snprintf(waiting->call, sizeof waiting->call, "system call %ld", call.number);
		return true;
	}
	snprintf(waiting->call, sizeof waiting->call, "%s", known->name);
	add_all(&description, memory, &call);
	return true;
}

static void keep_socket(struct description *description, int fd, const char *link)
{
	if (description->count || !peers_is_socket(link))
		return;
	description->socket = xstrdup(link);
	description->socket_fd = fd;
}

char *waiting_only_socket(struct task *task, struct memory *memory, int *fd)
{
	struct description description = { task, .add = keep_socket };
	struct proc_syscall call;

	if (task_read_syscall(task, &call) && call.number >= 0)
		add_all(&description, memory, &call);
	if (description.count > 1)
		free(TAKE(description.socket));
	*fd = description.socket_fd;
	return description.socket;
}
