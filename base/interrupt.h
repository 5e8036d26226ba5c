/* interrupt.h - noticing, in the middle of long work, that the user wants lspy to end. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* A recording blocks these signals and handles them between ticks, so they wait meanwhile. */
static inline bool interrupt_is_pending(void)
{
	sigset_t pending;

	sigpending(&pending);
	return sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM);
}
