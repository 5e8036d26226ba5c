/* As nginx's master, it stays root while its worker is nobody.  Each line of input replaces the
 * worker, with a gap in which there is none.  Each worker prints its pid. */
#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	NOBODY = 65534,
	GAP_US = 100000,
};

static void work(void)
{
	if (setgroups(0, NULL) || setgid(NOBODY) || setuid(NOBODY))
		_exit(1);
	prctl(PR_SET_DUMPABLE, 1L);
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	dprintf(STDOUT_FILENO, "%d\n", getpid());
	for (;;)
		pause();
}

int main(void)
{
	for (int input = 0; input != EOF; usleep(GAP_US)) {
		pid_t worker = fork();

		if (worker < 0)
			return 1;
		if (!worker)
			work();
		input = getchar();
		kill(worker, SIGKILL);
		waitpid(worker, NULL, 0);
	}
	return 0;
}
