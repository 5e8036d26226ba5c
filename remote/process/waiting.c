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
	struct peers *peers;
	struct waiting *waiting;
	size_t count;
};

static void append(struct description *description, const char *text)
{
	char *on = description->waiting->on;

	text_fit(on, WAITING_ON_SIZE, "%s%s%s", on, *on ? ", " : "", text);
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

bool waiting_describe(const struct task *task, struct memory *memory, struct peers *peers,
		      struct waiting *waiting)
{
	struct description description = { task, peers, .waiting = waiting };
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
	if (known->descriptors == IN_FIRST_ARGUMENT)
		add_descriptor(&description, (int)call.arguments[0]);
	else if (known->descriptors == IN_POLL_ARRAY)
		add_polled(&description, memory, &call);
	else if (known->descriptors == IN_SELECT_SETS)
		add_selected(&description, memory, &call);
	return true;
}
