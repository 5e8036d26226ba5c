/* Enters every kind of blocking call once, a thread for each, and prints what
 * came back and when.  Undisturbed, each ends after WAIT_MS and none says EINTR. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
	WAIT_MS = 1000,
	BIG = 4 << 20
};

#define TIMESPEC (&(struct timespec){ WAIT_MS / 1000, 0 })
#define TIMEVAL (&(struct timeval){ WAIT_MS / 1000, 0 })

static char big[BIG];
static int semaphores;

static double now_ms(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

static void *feed(void *fd)
{
	nanosleep(TIMESPEC, NULL);
	return write((int)(intptr_t)fd, "12345678", 8) < 0 ? fd : NULL;
}

static void *drain(void *fd)
{
	nanosleep(TIMESPEC, NULL);
	while (read((int)(intptr_t)fd, big, BIG) > 0) {
	}
	return NULL;
}

static void *post(void *unused)
{
	nanosleep(TIMESPEC, NULL);
	semop(semaphores, &(struct sembuf){ 0, 1, 0 }, 1);
	return unused;
}

static void later(void *(*action)(void *), intptr_t argument)
{
	pthread_t thread;

	pthread_create(&thread, NULL, action, (void *)argument);
}

/* Our end of a pipe or a socket pair.  `far` gets the other one. */
static int channel(int is_socket, int ours, void *(*far)(void *))
{
	int ends[2] = { -1, -1 };

	if (is_socket ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends))
		return -1;
	if (far)
		later(far, ends[!ours]);
	return ends[ours];
}

static int with_timeout(int fd, int option)
{
	setsockopt(fd, SOL_SOCKET, option, TIMEVAL, sizeof(struct timeval));
	return fd;
}

static int listener(struct sockaddr_in *address)
{
	socklen_t size = sizeof *address;
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	*address = (struct sockaddr_in){ AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
	if (bind(fd, (void *)address, size) || listen(fd, 0) ||
	    getsockname(fd, (void *)address, &size))
		return -1;
	return fd;
}

/* The first connection fills the backlog, so the second has to wait. */
static long connect_second(void)
{
	struct sockaddr_in address;

	if (listener(&address) < 0 ||
	    connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&address, sizeof address))
		return -1;
	return connect(with_timeout(socket(AF_INET, SOCK_STREAM, 0), SO_SNDTIMEO), (void *)&address,
		       sizeof address);
}

static long receive_all(void)
{
	int ends[2];
	char bytes[16];

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) || write(ends[1], "12345678", 8) < 0)
		return -1;
	later(feed, ends[1]);
	return recv(ends[0], bytes, sizeof bytes, MSG_WAITALL);
}

static long wait_for_ring(void)
{
	struct io_uring_getevents_arg wait = { .ts = (uintptr_t)TIMESPEC };
	long ring = syscall(SYS_io_uring_setup, 4, &(struct io_uring_params){ 0 });

	return ring < 0
		       ? -1
		       : syscall(SYS_io_uring_enter, ring, 0, 1,
				 IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG, &wait, sizeof wait);
}

static long wait_for_aio(void)
{
	aio_context_t context = 0;

	return syscall(SYS_io_setup, 1, &context)
		       ? -1
		       : syscall(SYS_io_getevents, context, 1, 1, big, TIMESPEC);
}

/* clang-format off */
#define CALLS(X) \
	X(epoll_wait, epoll_wait(epoll_create1(0), &(struct epoll_event){ 0 }, 1, WAIT_MS)) \
	X(poll, poll(NULL, 0, WAIT_MS)) \
	X(ppoll, ppoll(NULL, 0, TIMESPEC, NULL)) \
	X(select, select(0, NULL, NULL, NULL, TIMEVAL)) \
	X(nanosleep, nanosleep(TIMESPEC, NULL)) \
	X(futex, syscall(SYS_futex, &(int){ 0 }, FUTEX_WAIT, 0, TIMESPEC)) \
	X(read_pipe, read(channel(0, 0, feed), big, 8)) \
	X(recv, recv(channel(1, 0, feed), big, 8, 0)) \
	X(recv_timeout, recv(with_timeout(channel(1, 0, NULL), SO_RCVTIMEO), big, 8, 0)) \
	X(recv_all, receive_all()) \
	X(accept_timeout, accept(with_timeout(listener(&(struct sockaddr_in){ 0 }), SO_RCVTIMEO), NULL, NULL)) \
	X(connect_timeout, connect_second()) \
	X(sigtimedwait, sigtimedwait(&(sigset_t){ 0 }, NULL, TIMESPEC)) \
	X(semop, (later(post, 0), semop(semaphores, &(struct sembuf){ 0, -1, 0 }, 1))) \
	X(semtimedop, semtimedop(semaphores, &(struct sembuf){ 1, -1, 0 }, 1, TIMESPEC)) \
	X(transfer_pipe, write(channel(0, 1, drain), big, BIG)) \
	X(transfer_socket, send(channel(1, 1, drain), big, BIG, 0)) \
	X(io_uring, wait_for_ring()) \
	X(io_getevents, wait_for_aio())

#define DEFINE(name, call) static long call_##name(void) { return call; }
#define LIST(name, call) { #name, call_##name, 0 },
/* clang-format on */

CALLS(DEFINE)

static struct call {
	const char *name;
	long (*make)(void);
	pthread_t thread;
} calls[] = { CALLS(LIST) };

enum {
	COUNT = sizeof calls / sizeof *calls
};

static void *run(void *argument)
{
	const struct call *call = argument;
	double start = now_ms();
	long result = call->make();

	printf("%s %ld %s %.0f\n", call->name, result, result < 0 ? strerrorname_np(errno) : "-",
	       now_ms() - start);
	return NULL;
}

int main(void)
{
	semaphores = semget(IPC_PRIVATE, 2, 0600);
	for (int i = 0; i < COUNT; i++)
		pthread_create(&calls[i].thread, NULL, run, &calls[i]);
	for (int i = 0; i < COUNT; i++)
		pthread_join(calls[i].thread, NULL);
	semctl(semaphores, 0, IPC_RMID);
	return 0;
}
