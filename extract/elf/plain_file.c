#include "extract/elf/plain_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/guard.h"

#ifndef SYS_openat2
#define SYS_openat2 437
#endif

/* From statfs(2) and openat2(2); a C library need not come with the kernel's headers. */
enum {
	PROC_SUPER_MAGIC = 0x9fa0,
	SYSFS_MAGIC = 0x62656572,
	OPEN_RESOLVE_IN_ROOT = 0x10,
};

struct open_request {
	uint64_t flags, mode, resolve;
};

/* A container's link such as /app/current -> /app/releases/7 would lead to our own /app.  Only
 * Linux 5.6 can prevent that, and only where no seccomp filter refuses the call. */
static int open_in_root(int root_fd, const char *path, int flags)
{
	struct open_request request = { .flags = (uint64_t)flags, .resolve = OPEN_RESOLVE_IN_ROOT };

	if (root_fd == AT_FDCWD)
		return open(path, flags);

	int fd = (int)syscall(SYS_openat2, root_fd, path, &request, sizeof request);
	/* EAGAIN: the path has "..", and some folder of the machine was renamed meanwhile. */
	bool is_refused = fd < 0 && (errno == ENOSYS || errno == EPERM || errno == EAGAIN);

	return is_refused ? openat(root_fd, path + strspn(path, "/"), flags) : fd;
}

static bool is_plain(int fd)
{
	struct statfs system;
	struct stat status;

	return !fstat(fd, &status) && S_ISREG(status.st_mode) && status.st_size &&
	       (fstatfs(fd, &system) ||
		(system.f_type != PROC_SUPER_MAGIC && system.f_type != SYSFS_MAGIC));
}

int plain_file_open(int root_fd, const char *path)
{
	const int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
	AUTO(close) int handle = open_in_root(root_fd, path, O_PATH | O_CLOEXEC);
	char checked[32];

	if (handle < 0 || !is_plain(handle))
		return -1;

	/* The path may lead elsewhere by now.  It is used again only if there is no /proc. */
	snprintf(checked, sizeof checked, "/proc/self/fd/%d", handle);
	int fd = open(checked, flags);
	return fd < 0 && errno == ENOENT ? open_in_root(root_fd, path, flags) : fd;
}
