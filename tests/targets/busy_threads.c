/* Usage: busy_threads COUNT */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

__attribute__((noinline)) void *spin(void *unused)
{
	for (volatile long turns = 0; turns >= 0; turns++)
		continue;
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	for (long i = 1; argc > 1 && i < strtol(argv[1], NULL, 10); i++)
		pthread_create(&thread, NULL, spin, NULL);
	puts("ready");
	fflush(stdout);
	return spin(NULL) != NULL;
}
