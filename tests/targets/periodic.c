/* Works for WORK_US on a timer of PERIOD_US, and prints the share of the time that it worked.
 * Usage: periodic SECONDS PERIOD_US WORK_US */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static long now_us(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

__attribute__((noinline)) long work(long us)
{
	long start = now_us();

	while (now_us() < start + us) {
	}
	return now_us() - start;
}

int main(int argc, char **argv)
{
	if (argc != 4)
		return 2;

	long start = now_us(), length = strtol(argv[1], NULL, 10) * 1000000, worked = 0;
	long period = strtol(argv[2], NULL, 10), busy = strtol(argv[3], NULL, 10);

	for (long next = start; next < start + length; next += period) {
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
				&(struct timespec){ next / 1000000, next % 1000000 * 1000 }, NULL);
		worked += work(busy);
	}
	printf("%f\n", (double)worked / (double)(now_us() - start));
	return 0;
}
