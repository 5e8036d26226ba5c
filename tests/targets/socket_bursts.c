/* Alternates a recv that times out with about a millisecond of work, and prints its CPU time in us.
 * "traceless" work writes nothing to the stack.  "threaded" work is done by a new thread each time.
 * Usage: socket_bursts ROUNDS calling|traceless|threaded */
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <time.h>

enum {
	STEPS = 1000000
};

static volatile unsigned long state = 1;

__attribute__((noinline)) void serve(int socket, long rounds, bool calling)
{
	static char byte;

	for (long i = 0; i < rounds; i++) {
		recv(socket, &byte, 1, 0);
		if (calling)
			state += (unsigned long)clock();
		for (long step = 0; step < STEPS; step++)
			state = state * 6364136223846793005u + 1;
	}
}

static void *work(void *unused)
{
	for (long step = 0; step < 5L * STEPS; step++)
		state++;
	return unused;
}

static void serve_by_threads(int socket, long rounds)
{
	pthread_t thread;
	char byte;

	for (long i = 0; i < rounds; i++) {
		pthread_create(&thread, NULL, work, NULL);
		pthread_join(thread, NULL);
		recv(socket, &byte, 1, 0);
	}
}

int main(int argc, char **argv)
{
	struct timeval timeout = { .tv_usec = 8000 };
	int pair[2];

	if (argc != 3 || socketpair(AF_UNIX, SOCK_STREAM, 0, pair))
		return 2;
	setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
	if (strcmp(argv[2], "threaded") == 0)
		serve_by_threads(pair[0], strtol(argv[1], NULL, 10));
	else
		serve(pair[0], strtol(argv[1], NULL, 10), strcmp(argv[2], "calling") == 0);
	printf("%ld\n", (long)clock());
	return 0;
}
