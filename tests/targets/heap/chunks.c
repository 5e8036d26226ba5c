/* Leaves a few chunks of each kind in the main arena and in a thread's, and waits. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
	COUNT = 80,
	MAPPED_SIZE = 256 << 10,
};

static void *volatile blocks[2][COUNT];

/* A thread's cache takes seven of a size, so the further small ones go to a fast bin. */
static void *fill_arena(void *row)
{
	void *volatile *own = blocks[row != NULL];

	for (int i = 0; i < COUNT; i++)
		own[i] = malloc(i == 1 ? MAPPED_SIZE : i < COUNT / 4 ? 2000 : 24);
	for (int i = 0; i < COUNT; i += 2)
		free(own[i]);
	return NULL;
}

int main(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, fill_arena, &thread);
	pthread_join(thread, NULL);
	puts("ready");
	fill_arena(NULL);
	fflush(stdout);
	return pause();
}
