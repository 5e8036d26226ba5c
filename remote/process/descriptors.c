#include "remote/process/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "base/guard.h"
#include "remote/process/kernel.h"
#include "remote/process/peers.h"
#include "remote/process/procfs.h"

enum {
	SURVEYED_MAX = 128,
	PROTOCOL_NAME_SIZE = 32,
	OCTAL = 8,
};

/* The first match counts.  In a chroot, /dev is not at the root. */
static const struct {
	const char *pattern;
	enum descriptor_kind kind;
} kinds[] = {
	{ "pipe:*", DESCRIPTOR_PIPE },
	{ "socket:*", DESCRIPTOR_SOCKET },
	{ "anon_inode:?eventpoll?", DESCRIPTOR_QUEUE },
	{ "anon_inode:?io_uring?", DESCRIPTOR_QUEUE },
	{ "*/dev/urandom", DESCRIPTOR_GENERATOR },
	{ "*/dev/random", DESCRIPTOR_GENERATOR },
	{ "*/dev/zero", DESCRIPTOR_GENERATOR },
	{ "*/dev/full", DESCRIPTOR_GENERATOR },
	{ "*/dev/pts/*", DESCRIPTOR_TERMINAL },
	{ "*/dev/ptmx", DESCRIPTOR_TERMINAL },
	{ "*/dev/tty*", DESCRIPTOR_TERMINAL },
	{ "*/dev/console", DESCRIPTOR_TERMINAL },
	{ "/*", DESCRIPTOR_FILE },
};

static int copy_descriptor(long pid, int fd)
{
	if (!kernel_copies_descriptors())
		return -1;

	AUTO(close) int process = (int)syscall(SYS_pidfd_open, pid, 0);
	return (int)syscall(SYS_pidfd_getfd, process, fd, 0);
}

/* Whether the two lists of cgroups agree on that controller.  Only version 1 names any. */
static bool share_cgroup(const char *ours, const char *its, const char *controller)
{
	ours = strstr(ours, controller);
	its = strstr(its, controller);
	return ours && its ? !strncmp(ours, its, strcspn(ours, "\n") + 1) : ours == its;
}

int descriptor_copy_socket(pid_t pid, int fd)
{
	AUTO(free) char *ours = proc_read_file("self/cgroup");
	AUTO(free) char *its = proc_read_file("%d/cgroup", pid);

	/* The kernel gives a socket the traffic class and priority of whoever receives a copy. */
	if (!ours || !its || !share_cgroup(ours, its, "net_cls") ||
	    !share_cgroup(ours, its, "net_prio"))
		return -1;
	return copy_descriptor(pid, fd);
}

int descriptor_copy_if_hidden(pid_t tid, int fd)
{
	AUTO(free) char *name = proc_read_link("%d/fd/%d", tid, fd);

	if (name || errno != EACCES)
		return -1;

	AUTO(free) char *status = proc_read_file("%d/status", tid);
	long pid = status ? strtol(proc_status_field(status, "Tgid"), NULL, 10) : 0;
	return copy_descriptor(pid, fd);
}

enum descriptor_kind descriptor_kind(pid_t tid, int fd)
{
	AUTO(free) char *name = proc_read_link("%d/fd/%d", tid, fd);

	for (size_t i = 0; name && i < ARRAY_SIZE(kinds); i++)
		if (fnmatch(kinds[i].pattern, name, 0) == 0)
			return kinds[i].kind;
	return DESCRIPTOR_OTHER;
}

enum descriptor_kind descriptor_exact_kind(pid_t tid, int fd)
{
	AUTO(free) char *path = xasprintf("/proc/%d/fd/%d", tid, fd);
	enum descriptor_kind kind = descriptor_kind(tid, fd);
	struct stat file;

	if (kind != DESCRIPTOR_FILE || stat(path, &file))
		return kind;
	if (S_ISFIFO(file.st_mode))
		return DESCRIPTOR_PIPE;
	return S_ISREG(file.st_mode) ? DESCRIPTOR_FILE : DESCRIPTOR_OTHER;
}

bool descriptor_blocks(pid_t tid, int fd)
{
	AUTO(free) char *details = proc_read_file("%d/fdinfo/%d", tid, fd);

	return details && !(strtol(proc_status_field(details, "flags"), NULL, OCTAL) & O_NONBLOCK);
}

bool descriptor_is_stream(pid_t tid, int fd)
{
	AUTO(free) char *path = xasprintf("/proc/%d/fd/%d", tid, fd);
	char protocol[PROTOCOL_NAME_SIZE] = "";

	getxattr(path, "system.sockprotoname", protocol, sizeof protocol - 1);
	/* Before Linux 5.15 all Unix sockets have one name, and gVisor gives none. */
	if (*protocol && strcmp(protocol, "UNIX") != 0)
		return strstr(protocol, "TCP") || strstr(protocol, "STREAM");

	AUTO(free) char *link = proc_read_link("%d/fd/%d", tid, fd);
	return link && peers_is_stream(tid, link);
}

static bool may_have_timeout(pid_t tid, int fd)
{
	enum descriptor_kind kind = descriptor_kind(tid, fd);

	return kind == DESCRIPTOR_SOCKET || kind == DESCRIPTOR_QUEUE;
}

bool descriptors_allow_timed_wait(pid_t tid)
{
	AUTO(close) int directory = proc_open("%d/fd", tid);
	struct id_list list = { 0 };
	bool is_listed = directory >= 0 && proc_list_ids(directory, &list);
	/* The list has only positive numbers. */
	bool allows =
		!is_listed || list.ids.count > SURVEYED_MAX || may_have_timeout(tid, STDIN_FILENO);

	for (size_t i = 0; !allows && i < list.ids.count; i++)
		allows = may_have_timeout(tid, list.ids.items[i]);
	free(list.ids.items);
	return allows;
}
