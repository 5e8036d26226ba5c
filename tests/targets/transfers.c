/* Makes one kind of blocking transfer again and again, and checks every count and byte.
 *
 * Usage: transfers KIND COUNT [KILOBYTES]      prints "transfers=N short=N damaged=N"
 *        transfers SCENE                       see `scenes`
 *
 * Each transfer is made from another depth of the stack than the 63 before it.  So lspy does not
 * recognise a call that it has once repaired, and has to repair each one that it cuts. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

enum {
	DEPTHS = 64,
	SOCKET_ROOM = 8192,
	MESSAGES = 64,
};

static size_t size = 96 << 10;
static char *pattern, *room;
static int near_end = -1, far_end = -1, source = -1, relay[2];
static long count;

#define CHECK(condition) ((condition) ? (void)0 : (perror(#condition), exit(2)))
#define THIRDS(bytes)                                                \
	(struct iovec[3])                                            \
	{                                                            \
		{ bytes, size / 3 }, { bytes + size / 3, size / 3 }, \
		{                                                    \
			bytes + size / 3 * 2, size - size / 3 * 2    \
		}                                                    \
	}
#define MESSAGE(bytes) (&(struct msghdr){ .msg_iov = THIRDS(bytes), .msg_iovlen = 3 })

static void use_ends(const int ends[2])
{
	near_end = ends[1];
	far_end = ends[0];
}

static void open_pipe(void)
{
	int ends[2];

	CHECK(!pipe(ends));
	fcntl(ends[0], F_SETPIPE_SZ, 4 * SOCKET_ROOM);
	use_ends(ends);
}

static void open_fifo(void)
{
	char path[] = "/tmp/transfers-XXXXXX";

	CHECK(!close(mkstemp(path)) && !unlink(path) && !mkfifo(path, 0600));
	far_end = open(path, O_RDWR);
	near_end = open(path, O_WRONLY);
	unlink(path);
}

static void open_pair(int type)
{
	int ends[2];

	CHECK(!socketpair(AF_UNIX, type, 0, ends));
	for (int i = 0; i < 2; i++)
		setsockopt(ends[i], SOL_SOCKET, SO_SNDBUF, &(int){ SOCKET_ROOM }, sizeof(int));
	use_ends(ends);
}

static void open_unix(void)
{
	open_pair(SOCK_STREAM);
}

static void open_packets(void)
{
	open_pair(SOCK_SEQPACKET);
}

static void open_tcp(void)
{
	struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
	socklen_t length = sizeof address;
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	near_end = socket(AF_INET, SOCK_STREAM, 0);
	CHECK(!bind(listener, (void *)&address, length) && !listen(listener, 1) &&
	      !getsockname(listener, (void *)&address, &length) &&
	      !connect(near_end, (void *)&address, length));
	far_end = accept(listener, NULL, NULL);
}

static void open_terminal(void)
{
	struct termios raw;

	far_end = posix_openpt(O_RDWR | O_NOCTTY);
	CHECK(far_end >= 0 && !unlockpt(far_end));
	near_end = open(ptsname(far_end), O_RDWR | O_NOCTTY);
	CHECK(!tcgetattr(near_end, &raw));
	cfmakeraw(&raw);
	CHECK(!tcsetattr(near_end, TCSANOW, &raw));
}

static void open_file(void)
{
	near_end = memfd_create("copy", 0);
}

static void open_urandom(void)
{
	near_end = open("/dev/urandom", O_RDWR);
}

static void open_zero(void)
{
	near_end = open("/dev/zero", O_RDONLY);
}

/* Into the pipe it is one call that no stop can cut, since all of it fits. */
static long splice_through_pipe(void)
{
	CHECK(splice(source, &(off_t){ 0 }, relay[1], NULL, size, 0) == (long)size);
	return splice(relay[0], NULL, near_end, NULL, size, 0);
}

static long in_messages(long number, char *bytes)
{
	struct iovec parts[MESSAGES];
	struct mmsghdr messages[MESSAGES];

	for (size_t i = 0; i < MESSAGES; i++) {
		parts[i] = (struct iovec){ bytes + i * (size / MESSAGES), size / MESSAGES };
		messages[i] = (struct mmsghdr){ { .msg_iov = &parts[i], .msg_iovlen = 1 }, 0 };
	}
	return syscall(number, near_end, messages, MESSAGES, 0, NULL) * (long)(size / MESSAGES);
}

enum peer {
	NO_PEER,
	PEER_READS,
	PEER_WRITES,
};

/* A new libc answers getrandom() from the vDSO, which no stop can cut short. */
/* clang-format off */
#define KINDS(X) \
	X(getrandom, zero, NO_PEER, syscall(SYS_getrandom, room, size, 0)) \
	X(read_urandom, urandom, NO_PEER, read(near_end, room, size)) \
	X(readv_urandom, urandom, NO_PEER, readv(near_end, THIRDS(room), 3)) \
	X(pread_zero, zero, NO_PEER, pread(near_end, room, size, 0)) \
	X(preadv2_zero, zero, NO_PEER, syscall(SYS_preadv2, near_end, THIRDS(room), 3, -1L, -1L, 0)) \
	X(write_urandom, urandom, NO_PEER, write(near_end, pattern, size)) \
	X(write_pipe, pipe, PEER_READS, write(near_end, pattern, size)) \
	X(write_fifo, fifo, PEER_READS, write(near_end, pattern, size)) \
	X(write_terminal, terminal, PEER_READS, write(near_end, pattern, size)) \
	X(writev_pipe, pipe, PEER_READS, writev(near_end, THIRDS(pattern), 3)) \
	X(pwritev2_pipe, pipe, PEER_READS, syscall(SYS_pwritev2, near_end, THIRDS(pattern), 3, -1L, -1L, 0)) \
	X(send_unix, unix, PEER_READS, send(near_end, pattern, size, 0)) \
	X(send_tcp, tcp, PEER_READS, send(near_end, pattern, size, 0)) \
	X(sendmsg_unix, unix, PEER_READS, sendmsg(near_end, MESSAGE(pattern), 0)) \
	X(sendmmsg_packets, packets, PEER_READS, in_messages(SYS_sendmmsg, pattern)) \
	X(sendfile_unix, unix, PEER_READS, sendfile(near_end, source, &(off_t){ 0 }, size)) \
	X(sendfile_file, file, NO_PEER, (lseek(near_end, 0, SEEK_SET), sendfile(near_end, source, &(off_t){ 0 }, size))) \
	X(copy_file_range, file, NO_PEER, copy_file_range(source, &(off_t){ 0 }, near_end, &(off_t){ 0 }, size, 0)) \
	X(splice_unix, unix, PEER_READS, splice_through_pipe()) \
	X(recv_unix, unix, PEER_WRITES, recv(near_end, room, size, MSG_WAITALL)) \
	X(recv_tcp, tcp, PEER_WRITES, recv(near_end, room, size, MSG_WAITALL)) \
	X(recvmsg_unix, unix, PEER_WRITES, recvmsg(near_end, MESSAGE(room), MSG_WAITALL)) \
	X(recvmmsg_packets, packets, PEER_WRITES, in_messages(SYS_recvmmsg, room))

#define DEFINE(name, ends, peer, call) static long transfer_##name(void) { return call; }
#define LIST(name, ends, peer, call) { #name, open_##ends, peer, transfer_##name },
/* clang-format on */

KINDS(DEFINE)

static const struct kind {
	const char *name;
	void (*open)(void);
	enum peer peer;
	long (*transfer)(void);
} kinds[] = { KINDS(LIST) };

/* The peer's exit status says whether what it read was damaged. */
static int be_peer(enum peer peer, size_t piece)
{
	int damaged = 0;

	close(near_end);
	for (long i = 0; i < count; i++) {
		for (size_t at = 0; at < size;) {
			size_t most = size - at < piece ? size - at : piece;
			long moved = peer == PEER_READS ? read(far_end, room + at, most)
							: write(far_end, pattern + at, most);

			if (moved <= 0)
				return 1;
			at += (size_t)moved;
		}
		damaged |= peer == PEER_READS && memcmp(room, pattern, size) != 0;
	}
	return damaged;
}

__attribute__((noinline)) long descend(const struct kind *kind, long depth)
{
	long result = depth ? descend(kind, depth - 1) : kind->transfer();

	__asm__ volatile("" : "+r"(result));
	return result;
}

static void repeat(const struct kind *kind)
{
	long depths = getenv("ONE_DEPTH") ? 1 : DEPTHS, made = 0, cut = 0, damaged = 0;
	int status = 0;

	kind->open();
	if (kind->peer && !fork())
		_exit(be_peer(kind->peer, kind->open == open_packets ? size / MESSAGES : size));
	close(far_end);
	for (; made < count && !cut; made++) {
		cut += descend(kind, made % depths) != (long)size;
		if (kind->peer == PEER_WRITES) {
			damaged += memcmp(room, pattern, size) != 0;
			memset(room, 0, size);
		}
	}
	if (!cut)
		wait(&status);
	printf("transfers=%ld short=%ld damaged=%ld\n", made, cut, damaged + !!status);
}

static void take_signal(int signal)
{
	(void)signal;
}

/* One write of all the pattern to standard output.  The result goes to standard error. */
static void write_once(void)
{
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = take_signal, .sa_flags = SA_RESTART },
		  NULL);

	long result = write(STDOUT_FILENO, pattern, size);
	fprintf(stderr, "%ld %s\n", result, result < 0 ? strerror(errno) : "-");
}

/* Repeats a block of words that count up, until standard output is closed. */
static void stream_through_stdio(void)
{
	for (uint32_t word = 0; word < size / sizeof word; word++)
		memcpy(room + word * sizeof word, &word, sizeof word);
	while (fwrite(room, 1, size, stdout) == size)
		continue;
}

/* Each is short by itself, and a stop that meets its return must not go on with it. */
static void be_short_by_nature(void)
{
	int packets[2], stream[2];
	long wrong = 0;

	CHECK(!socketpair(AF_UNIX, SOCK_DGRAM, 0, packets) &&
	      !socketpair(AF_UNIX, SOCK_STREAM, 0, stream));
	for (long i = 0; i < count; i++) {
		send(packets[0], pattern, 8, 0);
		wrong += recv(packets[1], room, size, MSG_WAITALL) != 8;
		wrong += splice(source, &(off_t){ 0 }, relay[1], NULL, 8, 0) != 8;
		wrong += splice(relay[0], NULL, stream[0], NULL, size, 0) != 8;
		wrong += recv(stream[1], room, size, 0) != 8;

		long fits = sendfile(relay[1], source, &(off_t){ 0 }, 2 * size);
		wrong += fits != (long)size || read(relay[0], room, size) != fits;
	}
	printf("transfers=%ld wrong=%ld\n", count, wrong);
}

static const struct {
	const char *name;
	void (*play)(void);
} scenes[] = {
	{ "once", write_once },
	{ "stdio", stream_through_stdio },
	{ "natural", be_short_by_nature },
};

int main(int argc, char **argv)
{
	if (argc < 3) {
		for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
			puts(kinds[i].name);
		return 0;
	}
	count = strtol(argv[2], NULL, 10);
	size = argc > 3 ? strtoul(argv[3], NULL, 10) << 10 : size;
	pattern = malloc(size);
	room = malloc(size);
	for (size_t i = 0; !strstr(argv[1], "random") && i < size; i++)
		pattern[i] = (char)(i % 251);
	if (size <= 1 << 20) {
		source = memfd_create("source", 0);
		CHECK(write(source, pattern, size) == (long)size && !pipe(relay));
		fcntl(relay[0], F_SETPIPE_SZ, size);
	}

	for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
		if (strcmp(argv[1], kinds[i].name) == 0)
			repeat(&kinds[i]);
	for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++)
		if (strcmp(argv[1], scenes[i].name) == 0)
			scenes[i].play();
	return 0;
}
