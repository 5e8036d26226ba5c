/* Blocks in a read, two inlined calls deep in a static function.  Tests find lines by comment. */
#include <stdio.h>
#include <unistd.h>

static inline __attribute__((always_inline)) long inner(char *byte)
{
	return read(0, byte, 1) * 3; /* in inner */
}

static inline __attribute__((always_inline)) long middle(char *byte)
{
	return inner(byte) + *byte; /* in middle */
}

static __attribute__((noinline)) long outer(void)
{
	char byte = 0;

	return middle(&byte) ^ 5; /* in outer */
}

int main(void)
{
	puts("ready");
	fflush(stdout);
	return outer() == 1; /* in main */
}
