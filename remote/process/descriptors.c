#include "remote/process/descriptors.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "base/guard.h"
#include "base/hash.h"

enum {
	SURVEYED_MAX = 128
};

/* By the name alone, since stat() on a network file system can hang.  The first match counts. */
static const struct {
	const char *prefix;
	enum descriptor_kind kind;
} kinds[] = {
	{ "pipe:", DESCRIPTOR_PIPE },
	{ "socket:", DESCRIPTOR_SOCKET },
	{ "anon_inode:[eventpoll]", DESCRIPTOR_QUEUE },
	{ "anon_inode:[io_uring]", DESCRIPTOR_QUEUE },
	{ "/dev/urandom", DESCRIPTOR_GENERATOR },
	{ "/dev/random", DESCRIPTOR_GENERATOR },
	{ "/dev/zero", DESCRIPTOR_GENERATOR },
	{ "/dev/full", DESCRIPTOR_GENERATOR },
	{ "/dev/null", DESCRIPTOR_NULL },
	{ "/dev/shm/", DESCRIPTOR_FILE },
	{ "/dev/", DESCRIPTOR_OTHER },
	{ "/", DESCRIPTOR_FILE },
};

enum descriptor_kind descriptor_kind(const struct task *task, int fd)
{
	AUTO(free) char *name = proc_read_link("%d/task/%d/fd/%d", task->pid, task->tid, fd);

	for (size_t i = 0; name && i < ARRAY_SIZE(kinds); i++)
		if (strncmp(name, kinds[i].prefix, strlen(kinds[i].prefix)) == 0)
			return kinds[i].kind;
	return DESCRIPTOR_OTHER;
}

struct details {
	bool is_open, is_writable, blocks;
	uint64_t position;
};

static struct details read_details(const struct task *task, int fd)
{
	AUTO(close) int file = proc_open("%d/task/%d/fdinfo/%d", task->pid, task->tid, fd);
	char text[128];

	if (file < 0 || !proc_reread(file, text, sizeof text))
		return (struct details){ 0 };

	long flags = strtol(proc_status_field(text, "flags"), NULL, 8);
	return (struct details){
		.is_open = true,
		.is_writable = flags & (O_WRONLY | O_RDWR),
		.blocks = !(flags & O_NONBLOCK),
		.position = strtoull(proc_status_field(text, "pos"), NULL, 10),
	};
}

bool descriptor_blocks(const struct task *task, int fd)
{
	return read_details(task, fd).blocks;
}

static void add_position(struct file_positions *positions, uint64_t position)
{
	positions->any_at_start |= !position;
	positions->sum += position;
	positions->digest = hash_word(positions->digest, position) | 1;
}

static void survey_one(struct descriptors *found, const struct task *task, int fd)
{
	enum descriptor_kind kind = descriptor_kind(task, fd);

	found->has_generator |= kind == DESCRIPTOR_GENERATOR;
	found->has_queue |= kind == DESCRIPTOR_QUEUE;
	found->has_timed_wait |= kind == DESCRIPTOR_SOCKET || kind == DESCRIPTOR_QUEUE;
	if (kind == DESCRIPTOR_OTHER || kind == DESCRIPTOR_QUEUE || kind == DESCRIPTOR_GENERATOR)
		return;

	struct details details = read_details(task, fd);
	bool is_stream = kind == DESCRIPTOR_PIPE || kind == DESCRIPTOR_SOCKET;
	/* Bulk data does not go to standard input or standard error. */
	bool takes_data = details.is_writable && fd != STDIN_FILENO && fd != STDERR_FILENO;

	if (is_stream)
		found->has_blocking_stream |= takes_data && details.blocks;
	else if (takes_data)
		add_position(&found->written, details.position);
	else if (kind == DESCRIPTOR_FILE && details.is_open && !details.is_writable)
		add_position(&found->read, details.position);
}

struct descriptors descriptors_survey(const struct task *task)
{
	AUTO(close) int directory = proc_open("%d/task/%d/fd", task->pid, task->tid);
	struct id_list list = { 0 };
	bool is_listed = directory >= 0 && proc_list_ids(directory, &list);
	struct descriptors found = { .is_complete = is_listed && list.ids.count <= SURVEYED_MAX };

	/* The list has only positive numbers. */
	survey_one(&found, task, STDIN_FILENO);
	for (size_t i = 0; i < MIN(list.ids.count, SURVEYED_MAX); i++)
		survey_one(&found, task, list.ids.items[i]);
	free(list.ids.items);
	return found;
}
