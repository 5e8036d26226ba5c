/* Spins under a frame whose unwind rule is an expression, which is how GCC on x86-64 describes a
 * stack that is realigned and also has an array of variable size. */
#include <stdio.h>

__attribute__((noipa)) static void spin(volatile char *aligned, volatile char *variable)
{
	puts("ready");
	fflush(stdout);
	while (*aligned == *variable)
		continue;
}

__attribute__((noipa)) static int realigned(int size)
{
	_Alignas(64) char aligned[64] = { 0 };
	char variable[size];

	variable[0] = 0;
	spin(aligned, variable);
	return aligned[0];
}

int main(int argc, char **argv)
{
	(void)argv;
	return realigned(argc) + 1;
}
