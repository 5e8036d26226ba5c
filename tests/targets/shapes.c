/* Stacks of known shapes.  Every mode runs under main > outer > middle.
 * Usage: shapes MODE [NUMBER] */
#define _GNU_SOURCE
#include <alloca.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

/* Neither inlined nor left by a tail call. */
#define FRAME __attribute__((noinline))
#define KEEP() __asm__ volatile("" ::: "memory")

static volatile int running = 1;
static long number;

static void ready(void)
{
	puts("ready");
	fflush(stdout);
}

FRAME void spin(void)
{
	while (running)
		KEEP();
}

FRAME void read_clock(void)
{
	struct timespec now;

	while (running)
		clock_gettime(CLOCK_MONOTONIC, &now);
}

FRAME void handler(int signal)
{
	(void)signal;
	ready();
	spin();
	KEEP();
}

FRAME void take_signal(void)
{
	stack_t stack = { .ss_sp = malloc(1 << 16), .ss_size = 1 << 16 };

	sigaltstack(&stack, NULL);
	sigaction(SIGUSR1,
		  &(struct sigaction){ .sa_handler = handler, .sa_flags = number ? SA_ONSTACK : 0 },
		  NULL);
	raise(SIGUSR1);
	KEEP();
}

static int compare(const void *left, const void *right)
{
	return strcmp(left, right);
}

FRAME void sort(void)
{
	static char words[500][16];

	while (running) {
		for (long i = 0; i < 500; i++)
			snprintf(words[i], sizeof words[i], "%ld", i * 7919 % 1009);
		qsort(words, 500, sizeof words[0], compare);
	}
}

FRAME void descend(long levels)
{
	if (levels)
		descend(levels - 1);
	else
		spin();
	KEEP();
}

FRAME void wait_in_epoll(void)
{
	struct epoll_event event;

	if (epoll_wait(epoll_create1(0), &event, 1, 1000000) < 0)
		puts("interrupted");
	KEEP();
}

FRAME void wait_in_variable_frame(void)
{
	volatile char *room = alloca(number + 100);

	room[0] = 0;
	if (poll(NULL, 0, 1000000) < 0)
		puts("interrupted");
	room[1] = 0;
}

FRAME void *worker(void *unused)
{
	pthread_setname_np(pthread_self(), "busy) 1 (one");
	ready();
	spin();
	return unused;
}

FRAME void *sleeper(void *unused)
{
	while (running)
		pause();
	return unused;
}

FRAME void start_threads(void)
{
	pthread_attr_t small;
	pthread_t thread;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 1 << 18);
	for (long i = 0; i < number; i++)
		pthread_create(&thread, &small, sleeper, NULL);
	pthread_create(&thread, NULL, worker, NULL);
}

#ifdef __GLIBC__
FRAME void coroutine(void)
{
	ready();
	spin();
	KEEP();
}

FRAME void switch_stack(void)
{
	ucontext_t here, there;

	getcontext(&there);
	there.uc_stack = (stack_t){ .ss_sp = malloc(1 << 16), .ss_size = 1 << 16 };
	there.uc_link = &here;
	makecontext(&there, coroutine, 0);
	swapcontext(&here, &there);
}
#endif

FRAME void middle(const char *mode)
{
	if (strcmp(mode, "signal") == 0)
		take_signal();
#ifdef __GLIBC__
	if (strcmp(mode, "coroutine") == 0)
		switch_stack();
#endif
	if (strcmp(mode, "threads") == 0 || strcmp(mode, "leaderless") == 0) {
		start_threads();
		if (strcmp(mode, "leaderless") == 0)
			pthread_exit(NULL);
		sleeper(NULL);
	}
	if (strcmp(mode, "threaded-epoll") == 0)
		pthread_create(&(pthread_t){ 0 }, NULL, sleeper, NULL);

	ready();
	if (strcmp(mode, "clock") == 0)
		read_clock();
	else if (strcmp(mode, "sort") == 0)
		sort();
	else if (strcmp(mode, "deep") == 0)
		descend(number);
	else if (strstr(mode, "epoll"))
		wait_in_epoll();
	else if (strcmp(mode, "alloca") == 0)
		wait_in_variable_frame();
	else
		spin();
	KEEP();
}

FRAME void outer(const char *mode)
{
	middle(mode);
	KEEP();
}

int main(int argc, char **argv)
{
	number = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
	outer(argc > 1 ? argv[1] : "spin");
	return !running;
}
