/* One busy thread, beside sleeping threads or idle worker processes.
 * Usage: crowd THREADS WORKERS */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *sleep_on(void *unused)
{
	pause();
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc != 3)
		return 2;
	for (long left = strtol(argv[2], NULL, 10); left; left--)
		if (!fork())
			return pause();
	for (long left = strtol(argv[1], NULL, 10); left; left--)
		pthread_create(&thread, NULL, sleep_on, NULL);
	puts("ready");
	fflush(stdout);
	for (volatile int running = 1; running;) {
	}
	return 0;
}
