/* signal_stack.h - room for a signal handler to run when a thread's own stack has overflowed. */
#pragma once

#include <signal.h>
#include <stddef.h>

struct signal_stack {
	char bytes[128 << 10];
};

/* For the calling thread, unless it has one already, as under a sanitizer. */
static inline void signal_stack_use(struct signal_stack *room)
{
	stack_t present;

	sigaltstack(NULL, &present);
	if (present.ss_flags & SS_DISABLE)
		sigaltstack(&(stack_t){ .ss_sp = room, .ss_size = sizeof *room }, NULL);
}
