/* Preloaded into any program, it looks for harm from within.  A child queues signals at the first
 * thread, which the program keeps busy.  A second thread, which blocks them, alternates work and
 * epoll_wait, so any EINTR there is the profiler's doing.  The counts are printed at the exit. */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	WORK_STEPS = 100000
};

static struct {
	atomic_long sent, is_over;
} * shared;
static atomic_long received, waits, interrupted;
static pid_t sender;

static void count_signal(int signal)
{
	(void)signal;
	received++;
}

static void *work_and_wait(void *unused)
{
	int epoll = epoll_create1(EPOLL_CLOEXEC);

	for (; !shared->is_over; waits++) {
		for (volatile int step = 0; step < WORK_STEPS; step++)
			continue;
		if (epoll_wait(epoll, &(struct epoll_event){ 0 }, 1, 1) < 0 && errno == EINTR)
			interrupted++;
	}
	return unused;
}

static _Noreturn void send_signals(pid_t target)
{
	for (; !shared->is_over && getppid() == target; usleep(200))
		shared->sent += !sigqueue(target, SIGRTMIN, (union sigval){ 0 });
	_exit(0);
}

__attribute__((constructor)) static void begin(void)
{
	struct sigaction action = { .sa_handler = count_signal, .sa_flags = SA_RESTART };
	pid_t self = getpid();
	sigset_t all, before;
	pthread_t thread;

	shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	sigaction(SIGRTMIN, &action, NULL);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	sender = fork();
	if (!sender)
		send_signals(self);
	pthread_create(&thread, NULL, work_and_wait, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

__attribute__((destructor)) static void end(void)
{
	sigset_t none;

	sigemptyset(&none);
	pthread_sigmask(SIG_SETMASK, &none, NULL);
	shared->is_over = 1;
	waitpid(sender, NULL, 0);
	usleep(10000);
	printf("sent=%ld received=%ld waits=%ld interrupted=%ld\n", (long)shared->sent,
	       (long)received, (long)waits, (long)interrupted);
}
