/* Alternates BUSY_US of work with an epoll_wait of WAIT_MS.  It gets no signals,
 * so any EINTR is the profiler's doing.  Prints how often each outcome happened.
 * Usage: event_loop SECONDS BUSY_US WAIT_MS */
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <time.h>

static double now_us(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

__attribute__((noinline)) void work(double us)
{
	for (double until = now_us() + us; now_us() < until;) {
	}
}

int main(int argc, char **argv)
{
	if (argc != 4)
		return 2;

	double end = now_us() + strtod(argv[1], NULL) * 1e6, busy = strtod(argv[2], NULL);
	int epoll = epoll_create1(0), wait_ms = (int)strtol(argv[3], NULL, 10);
	long waits = 0, failed = 0, early = 0;
	double working = 0;

	for (; now_us() < end; waits++) {
		double start = now_us();

		work(busy);
		working += now_us() - start;
		start = now_us();
		failed += epoll_wait(epoll, &(struct epoll_event){ 0 }, 1, wait_ms) < 0;
		early += now_us() - start < wait_ms * 1e3;
	}
	printf("waits=%ld failed=%ld early=%ld working_us=%.0f cpu_us=%ld\n", waits, failed, early,
	       working, (long)clock());
	return 0;
}
