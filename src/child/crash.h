/* crash.h - keeping the command alive and its status intact if lspy crashes.
 *
 * As a container's first process, lspy would take the command down with it.  So a crash, which
 * includes running out of memory, is caught:
 *
 * - On the tracer, it releases the held thread and ends only the tracer.  The session then ends
 *   as usual, and saves what it has.
 * - Anywhere else, or if that saving crashes or hangs, lspy drops all that it was doing.  It goes
 *   on passing signals, which needs no memory, and exits with the command's status. */
#pragma once

#include "src/child/signals.h"

/* Call on the main thread, once the command has been started. */
void crash_guard(struct signals *signals);

/* What has ended the sampling, as a phrase for the user; NULL if nothing has. */
const char *crash_cause(void);

/* Tells the guard that the saving is over, and did not hang. */
void crash_note_saved(void);
