/* spawn.h - starting the command as if lspy were not there. */
#pragma once

#include <signal.h>
#include <sys/types.h>

#include "base/err.h"

/* A wrapper's own statuses, as in env(1). */
enum {
	EXIT_WRAPPER_FAILED = 125,
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
};

/* Returns once the command has replaced the child.  `mask` is the signal mask
 * that lspy was started with.  On failure: -1, and `*status` to exit with. */
pid_t spawn(char **command, const sigset_t *mask, bool keep_root, int *status, struct err *err);
