/* Spins under functions with C++ and Rust symbols. */
#include <stdio.h>

#define NAMED(symbol) __asm__(symbol) __attribute__((noinline))

void cpp(void) NAMED("_ZN4shop4Cart5totalEi");
void rust_legacy(void) NAMED("_ZN4shop4cart5total17h0123456789abcdefE");
void rust_v0(void) NAMED("_RNvNtCs1234_4shop5stock5count");

static volatile int running = 1;

void rust_v0(void)
{
	while (running) {
	}
}

void rust_legacy(void)
{
	rust_v0();
	running = 0;
}

void cpp(void)
{
	rust_legacy();
	running = 0;
}

int main(void)
{
	puts("ready");
	fflush(stdout);
	cpp();
	return 0;
}
