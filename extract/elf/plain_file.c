#include "extract/elf/plain_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/guard.h"

/* From statfs(2); a C library need not come with the kernel's headers. */
enum {
	PROC_SUPER_MAGIC = 0x9fa0,
	SYSFS_MAGIC = 0x62656572,
};

static bool is_plain(int fd)
{
	struct statfs system;
	struct stat status;

	return !fstat(fd, &status) && S_ISREG(status.st_mode) && status.st_size &&
	       (fstatfs(fd, &system) ||
		(system.f_type != PROC_SUPER_MAGIC && system.f_type != SYSFS_MAGIC));
}

int plain_file_open(int directory_fd, const char *path)
{
	const int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
	AUTO(close) int handle = openat(directory_fd, path, O_PATH | O_CLOEXEC);
	char checked[32];

	if (handle < 0 || !is_plain(handle))
		return -1;

	/* The path may lead elsewhere by now.  It is used again only if there is no /proc. */
	snprintf(checked, sizeof checked, "/proc/self/fd/%d", handle);
	int fd = open(checked, flags);
	return fd < 0 && errno == ENOENT ? openat(directory_fd, path, flags) : fd;
}
