/* THREADS threads each let a recv time out, ROUNDS times.  A call that was restarted has slept
 * twice, which the thread's count of voluntary switches shows however busy the machine is.
 * Usage: socket_timeouts THREADS ROUNDS */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <time.h>

enum {
	THREADS_MAX = 64,
	TIMEOUT_MS = 40,
};

static long rounds;
static atomic_long timed_out, doubled;

static long now_ms(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static long switches(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

static void *wait_in_vain(void *unused)
{
	struct timeval timeout = { .tv_usec = TIMEOUT_MS * 1000L };
	int pair[2];
	char byte;

	socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
	setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
	for (long i = 0; i < rounds; i++) {
		long start = now_ms(), before = switches();

		timed_out += recv(pair[0], &byte, 1, 0) < 0 && errno == EAGAIN;
		/* Asleep, stopped, and asleep again. */
		doubled += switches() - before >= 3 && now_ms() - start >= 2L * TIMEOUT_MS;
	}
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t threads[THREADS_MAX];
	long count = argc == 3 ? strtol(argv[1], NULL, 10) : 0;

	if (count < 1 || count > THREADS_MAX)
		return 2;
	rounds = strtol(argv[2], NULL, 10);
	for (long i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, wait_in_vain, NULL);
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	printf("timed_out=%ld doubled=%ld\n", timed_out, doubled);
	return 0;
}
