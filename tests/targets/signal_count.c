/* A child queues COUNT numbered real-time signals at this process.  They never
 * merge, so each must arrive once, in order, and with its number.
 * Usage: signal_count COUNT (spin | sleep) */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile sig_atomic_t received, wrong;

static void count_signal(int signal, siginfo_t *info, void *context)
{
	(void)signal, (void)context;
	wrong += info->si_code != SI_QUEUE || info->si_value.sival_int != received;
	received++;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;

	long count = strtol(argv[1], NULL, 10);
	pid_t self = getpid();

	sigaction(SIGRTMIN,
		  &(struct sigaction){ .sa_sigaction = count_signal, .sa_flags = SA_SIGINFO },
		  NULL);
	puts("ready");
	fflush(stdout);
	if (!fork()) {
		for (int sent = 0; sent < count && getppid() == self; usleep(100))
			sent += !sigqueue(self, SIGRTMIN, (union sigval){ .sival_int = sent });
		_exit(0);
	}
	while (waitpid(-1, NULL, strcmp(argv[2], "spin") == 0 ? WNOHANG : 0) <= 0) {
	}
	printf("received=%d wrong=%d\n", received, wrong);
	return 0;
}
