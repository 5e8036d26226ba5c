/* Waits in epoll_pwait for a timer's signal, which is blocked at all other times.  So each wait
 * must end in EINTR, with the handler run exactly once: no restart may hide it or come on top.
 * Usage: interrupted_loop WAITS (same | other), which is the stack that the handler runs on. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/time.h>

static volatile sig_atomic_t handled;

static void handle(int number)
{
	(void)number;
	handled++;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;

	static char other[1 << 16];
	struct sigaction action = { .sa_handler = handle,
				    .sa_flags = strcmp(argv[2], "other") ? 0 : SA_ONSTACK };
	long waits = strtol(argv[1], NULL, 10), interrupted = 0, wrong = 0;
	int epoll = epoll_create1(0);
	sigset_t alarm, open;

	sigaltstack(&(stack_t){ .ss_sp = other, .ss_size = sizeof other }, NULL);
	sigaction(SIGALRM, &action, NULL);
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	sigprocmask(SIG_BLOCK, &alarm, &open);
	for (long i = 0; i < waits; i++) {
		handled = 0;
		setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 1 + i % 400 },
			  NULL);
		for (volatile int spin = 0; spin < 50000; spin++) {
		}

		int result = epoll_pwait(epoll, &(struct epoll_event){ 0 }, 1, 20000, &open);
		if (result < 0 && errno == EINTR && handled == 1)
			interrupted++;
		else
			wrong++;
	}
	printf("interrupted=%ld wrong=%ld\n", interrupted, wrong);
	return 0;
}
