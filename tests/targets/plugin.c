/* A library whose busy function is named by -DWORK=name. */
#include <time.h>

#ifndef WORK
#define WORK work
#endif

__attribute__((noinline)) static void WORK(long ms)
{
	for (clock_t end = clock() + ms * (CLOCKS_PER_SEC / 1000); clock() < end;)
		for (volatile int i = 0; i < 10000; i++) {
		}
}

void plugin_entry(long ms)
{
	WORK(ms);
	__asm__ volatile("");
}
