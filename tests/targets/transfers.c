/* Makes large transfers of one kind for a second, and prints how many there were and how many
 * were short.  With "late", it first computes for a while.  With "seed", it only does that,
 * after a small read of /dev/urandom.
 * Usage: transfers (urandom | zero | getrandom | pipe | file | seed | vector) [late] */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum {
	SIZE = 1 << 20
};

static char buffer[SIZE];

static int open_pipe(void)
{
	int ends[2];

	if (pipe(ends))
		exit(2);
	if (fork()) {
		close(ends[0]);
		return ends[1];
	}
	close(ends[1]);
	while (read(ends[0], buffer, SIZE) > 0)
		continue;
	_exit(0);
}

/* A device is open as well, as it is in many programs. */
static int open_file(void)
{
	FILE *file = tmpfile();
	char path[64];

	fwrite(buffer, 1, SIZE, file);
	fflush(file);
	snprintf(path, sizeof path, "/proc/self/fd/%d", fileno(file));

	int fd = open(path, O_RDONLY);
	open("/dev/urandom", O_RDONLY);
	return fd;
}

static int open_source(const char *kind)
{
	if (strcmp(kind, "pipe") == 0)
		return open_pipe();
	if (strcmp(kind, "file") == 0)
		return open_file();
	if (strcmp(kind, "getrandom") == 0)
		return -1;
	return open(strcmp(kind, "zero") == 0 ? "/dev/zero" : "/dev/urandom", O_RDONLY);
}

__attribute__((noinline)) int is_short(const char *kind, int fd)
{
	if (kind[0] == 'g')
		/* A new libc would answer from the vDSO, which no stop can cut short. */
		return syscall(SYS_getrandom, buffer, SIZE, 0) != SIZE;
	if (kind[0] == 'p')
		return write(fd, buffer, SIZE) != SIZE;
	if (kind[0] == 'f')
		lseek(fd, 0, SEEK_SET);
	return read(fd, buffer, SIZE) != SIZE;
}

__attribute__((noinline)) void compute(void)
{
	for (volatile long step = 0; step < 300000000; step++)
		continue;
}

/* Between the calls, its vector asks for more than they wrote. */
static void write_and_reuse_vector(void)
{
	volatile struct iovec vector = { buffer, 0 };
	int fd = open("/dev/null", O_WRONLY);

	for (int round = 0; round < 200000; round++) {
		vector.iov_len = 1;
		writev(fd, (struct iovec *)&vector, 1);
		for (int step = 0; step < 2000; step++)
			vector.iov_len = SIZE;
	}
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
	long transfers = 0, cut = 0;

	if (argc < 2)
		return 2;

	if (strcmp(argv[1], "vector") == 0) {
		write_and_reuse_vector();
		return 0;
	}
	if (strcmp(argv[1], "seed") == 0) {
		epoll_create1(0);
		read(open_source(argv[1]), buffer, sizeof(long));
		compute();
		return 0;
	}

	int fd = open_source(argv[1]);
	if (argc > 2)
		compute();
	for (double end = now() + 1; now() < end; transfers++)
		cut += is_short(argv[1], fd);
	printf("transfers=%ld short=%ld\n", transfers, cut);
	return 0;
}
