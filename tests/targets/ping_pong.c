/* Threads that do nothing but wait for a byte and pass it on.  Two wait at each end of the socket,
 * so one is often woken in vain, and a stop then finds it inside a call that has to be restarted.
 * Usage: ping_pong SECONDS (recv | epoll) */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

enum {
	THREADS = 4,
	TIMEOUT_S = 600,
};

static bool polling;
static atomic_long passes, failed;

static void *pass_on(void *end)
{
	int socket = *(int *)end, epoll = epoll_create1(0);
	struct epoll_event event = { .events = EPOLLIN };
	struct timeval timeout = { .tv_sec = TIMEOUT_S };
	char byte;

	setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
	epoll_ctl(epoll, EPOLL_CTL_ADD, socket, &event);
	for (;;) {
		if (polling)
			failed += epoll_wait(epoll, &event, 1, TIMEOUT_S * 1000) != 1;
		if (recv(socket, &byte, 1, polling ? MSG_DONTWAIT : 0) == 1)
			passes += send(socket, &byte, 1, 0);
		else
			failed += !polling || errno != EAGAIN;
	}
}

int main(int argc, char **argv)
{
	static int pair[2];
	pthread_t thread;

	if (argc != 3 || socketpair(AF_UNIX, SOCK_STREAM, 0, pair))
		return 2;
	polling = strcmp(argv[2], "epoll") == 0;
	for (int i = 0; i < THREADS; i++)
		pthread_create(&thread, NULL, pass_on, &pair[i % 2]);
	send(pair[0], "", 1, 0);
	sleep((unsigned)strtol(argv[1], NULL, 10));
	printf("passes=%ld failed=%ld\n", passes, failed);
	return 0;
}
