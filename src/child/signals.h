/* signals.h - lspy's own signals, and the command that it passes them on to.
 *
 * They arrive through a descriptor, and so are dealt with only between samples. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

struct signals {
	int fd;
	int terminal; /* a standard stream, or -1 */
	sigset_t inherited_mask;
	pid_t child;      /* 0 when attached, and once it has exited */
	int child_status; /* as a shell would give it */

	/* Set it, and a signal ends the sampling only once the command has exited. */
	bool command_decides;
	bool end_is_due;
};

/* What signals asked for; any number of these. */
enum {
	SIGNALS_END = 1,
	SIGNALS_SAVE = 2,
	SIGNALS_REDRAW = 4, /* the window changed, or lspy was continued */
};

/* The signals that a thread brings on itself, and that kill it if they are blocked. */
void signals_get_faults(sigset_t *set);

/* Call before the command is started, so that none is missed. */
void signals_init(struct signals *signals, bool has_command);
void signals_deinit(struct signals *signals);

/* Deals with all that have come, and reaps children.  Does not wait. */
unsigned signals_handle(struct signals *signals);

/* Goes on doing so until the command has exited. */
void signals_await_child(struct signals *signals);
