#include "src/cli/outlet.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/guard.h"
#include "base/interrupt.h"

enum {
	NAP_MS = 10,
	FILE_MODE = 0666,
};

static const struct limit {
	int64_t stall_ns;
	bool only_once_interrupted;
} limits[] = {
	[PATIENCE_NONE] = { 0, false },
	[PATIENCE_BRIEF] = { 50 * NS_PER_MS, false },
	[PATIENCE_FOR_RESULTS] = { 2 * NS_PER_SECOND, true },
	[PATIENCE_FOR_MESSAGES] = { NS_PER_SECOND / 2, true },
};

/* Waits a little for `fd`, which may be -1.  False, with errno, once patience is at an end. */
static bool nap(int fd, enum patience patience, int64_t stalled_at)
{
	const struct limit *limit = &limits[patience];

	if (clock_now() - stalled_at >= limit->stall_ns &&
	    (!limit->only_once_interrupted || interrupt_has_come())) {
		errno = ETIMEDOUT;
		return false;
	}
	poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, NAP_MS);
	return true;
}

/* The same pipe or terminal, with flags of our own; -1 if it is neither, or is another user's. */
static int reopen(int fd, mode_t type)
{
	unsigned number;
	/* To open the master side of a terminal again would make a new terminal. */
	bool is_terminal = S_ISCHR(type) && isatty(fd) && ioctl(fd, TIOCGPTN, &number);
	AUTO(free) char *path = xasprintf("/proc/self/fd/%d", fd);

	if (!S_ISFIFO(type) && !is_terminal)
		return -1;
	return open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

/* Fails with EAGAIN where a write would block. */
static ssize_t write_some(int fd, mode_t type, int reopened, const char *bytes, size_t size)
{
	if (reopened >= 0 || S_ISREG(type))
		return write(reopened >= 0 ? reopened : fd, bytes, size);
	if (S_ISSOCK(type))
		return send(fd, bytes, size, MSG_DONTWAIT);

	/* A pipe that is ready has room for this much, unless another writer comes first. */
	if (poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, 0) > 0)
		return write(fd, bytes, MIN(size, (size_t)PIPE_BUF));
	errno = EAGAIN;
	return -1;
}

/* Returns how much was written.  If that is not all, errno says why. */
static size_t write_patiently(int fd, const char *bytes, size_t size, enum patience patience)
{
	struct stat status;
	size_t done = 0;

	if (!size || fstat(fd, &status))
		return 0;

	int reopened = reopen(fd, status.st_mode);
	for (int64_t stalled_at = clock_now(); done < size;) {
		ssize_t written =
			write_some(fd, status.st_mode, reopened, bytes + done, size - done);

		if (written > 0) {
			done += (size_t)written;
			stalled_at = clock_now();
		} else if ((errno != EAGAIN && errno != EINTR) || !nap(fd, patience, stalled_at)) {
			break;
		}
	}

	int failure = errno;
	close_guard(&reopened);
	errno = failure;
	return done;
}

void outlet_add(struct outlet *outlet, const char *bytes, size_t size)
{
	VEC_RESERVE(outlet->backlog, outlet->backlog.count + size);
	memcpy(outlet->backlog.items + outlet->backlog.count, bytes, size);
	outlet->backlog.count += size;
}

bool outlet_flush(struct outlet *outlet, enum patience patience)
{
	char *bytes = outlet->backlog.items;
	size_t size = outlet->backlog.count;
	size_t done = write_patiently(outlet->fd, bytes, size, patience);

	outlet->backlog.count = done < size && errno == ETIMEDOUT ? size - done : 0;
	if (outlet->backlog.count)
		memmove(bytes, bytes + done, size - done);
	return done == size;
}

struct stream {
	int fd;
	enum patience patience;
	int failure; /* Each later write would wait as long again. */
};

static ssize_t write_stream(void *cookie, const char *bytes, size_t size)
{
	struct stream *stream = cookie;

	if (!stream->failure && write_patiently(stream->fd, bytes, size, stream->patience) < size)
		stream->failure = errno;
	if (stream->failure)
		errno = stream->failure;
	return stream->failure ? 0 : (ssize_t)size;
}

static int close_stream(void *cookie)
{
	int failure = ((struct stream *)cookie)->failure;

	free(cookie);
	errno = failure;
	return failure ? EOF : 0;
}

FILE *outlet_stream(int fd, enum patience patience)
{
	struct stream *stream = xmemdup(&(struct stream){ fd, patience, 0 }, sizeof *stream);
	FILE *file = fopencookie(
		stream, "w",
		(cookie_io_functions_t){ .write = write_stream, .close = close_stream });

	if (!file)
		out_of_memory();
	return file;
}

int outlet_open(const char *path, enum patience patience)
{
	const int flags = O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY | O_CLOEXEC | O_NONBLOCK;
	int64_t stalled_at = clock_now();
	struct stat status;
	bool is_fifo = !stat(path, &status) && S_ISFIFO(status.st_mode);

	for (;;) {
		int fd = open(path, flags, FILE_MODE);

		if (fd >= 0 || !is_fifo || errno != ENXIO || !nap(-1, patience, stalled_at))
			return fd;
	}
}
