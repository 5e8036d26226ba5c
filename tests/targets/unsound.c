/* Blocks in a read, in a function whose name and CFI a test may spoil. */
#include <stdio.h>
#include <unistd.h>

#ifndef NAME
#define NAME "park"
#endif
#ifndef CFI
#define CFI ""
#endif

long park(void) __asm__(NAME);

__attribute__((noinline)) long park(void)
{
	char byte;

	puts("ready");
	fflush(stdout);
	__asm__ volatile(CFI ::: "memory");
	return read(0, &byte, 1) * 3;
}

int main(void)
{
	return park() == 3;
}
