/* Half of the work is main_job(), and half is other_job(), which another thread or process does.
 * At the end it prints the CPU and wall time that each took, and its whole CPU time, in us.
 *
 * Usage: jobs MANNER SECONDS JOB-US [THREADS]
 *   threads     a new thread for each job
 *   processes   a new process
 *   queue       the thread of a pool that has waited longest; it waits for a line before it starts
 *   random      any thread of such a pool */
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
	THREADS_MAX = 1000,
	STACK_SIZE = 64 << 10,
};

struct times {
	long cpu_us, wall_us;
};

static struct times in_main, in_other;
static sem_t turns[THREADS_MAX], done;
static long job_us;

static long microseconds(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

static inline __attribute__((always_inline)) void spin(struct times *times)
{
	long wall = microseconds(CLOCK_MONOTONIC), cpu = microseconds(CLOCK_THREAD_CPUTIME_ID);

	while (microseconds(CLOCK_THREAD_CPUTIME_ID) - cpu < job_us)
		for (volatile int step = 0; step < 20000; step++)
			continue;
	times->cpu_us += microseconds(CLOCK_THREAD_CPUTIME_ID) - cpu;
	times->wall_us += microseconds(CLOCK_MONOTONIC) - wall;
}

__attribute__((noinline)) void main_job(void)
{
	spin(&in_main);
}

__attribute__((noinline)) void *other_job(void *unused)
{
	spin(&in_other);
	return unused;
}

static void *serve(void *turn)
{
	for (;;) {
		sem_wait(turn);
		other_job(NULL);
		sem_post(&done);
	}
}

static void start_pool(long threads)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	sem_init(&done, 0, 0);
	for (long i = 0; i < threads; i++) {
		sem_init(&turns[i], 0, 0);
		pthread_create(&thread, &attributes, serve, &turns[i]);
	}
	puts("ready");
	fflush(stdout);
	getchar();
}

static void hand_over(const char *manner, long round, long threads)
{
	pthread_t thread;

	if (strcmp(manner, "threads") == 0) {
		pthread_create(&thread, NULL, other_job, NULL);
		pthread_join(thread, NULL);
	} else if (strcmp(manner, "processes") == 0) {
		if (!fork())
			_exit(other_job(NULL) != NULL);
		wait(NULL);
	} else {
		sem_post(&turns[(strcmp(manner, "queue") == 0 ? round : random()) % threads]);
		sem_wait(&done);
	}
}

static long used_us(int who)
{
	struct rusage usage;

	getrusage(who, &usage);
	return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000 + usage.ru_utime.tv_usec +
	       usage.ru_stime.tv_usec;
}

int main(int argc, char **argv)
{
	long threads = argc > 4 ? strtol(argv[4], NULL, 10) : 0;

	if (argc < 4 || threads > THREADS_MAX)
		return 2;
	job_us = strtol(argv[3], NULL, 10);
	if (threads)
		start_pool(threads);

	long rounds = (long)(strtod(argv[2], NULL) * 1e6) / (2 * job_us);
	for (long round = 0; round < rounds; round++) {
		main_job();
		hand_over(argv[1], round, threads);
	}
	printf("main_cpu=%ld main_wall=%ld other_cpu=%ld other_wall=%ld own=%ld children=%ld\n",
	       in_main.cpu_us, in_main.wall_us, in_other.cpu_us, in_other.wall_us,
	       used_us(RUSAGE_SELF), used_us(RUSAGE_CHILDREN));
	return 0;
}
