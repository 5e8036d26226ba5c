/* repair.h - undoing what a stop has done to the system call that a thread was in.
 *
 *   The stop has                                    The repair
 *   made the call fail with EINTR                   the call is run again
 *   left it to restart_syscall, under seccomp       the same
 *   cut a read of a generator short                 the same, under trace until it has ended
 *   cut another transfer short                      the rest is run under trace, and the counts
 * added
 *
 * The last two take as long as the call does, which may be for ever. */
#pragma once

#include <stdatomic.h>

#include "remote/process/stop.h"
#include "remote/process/transfer.h"

/* The name of every thread of lspy that traces. */
#define REPAIR_THREAD_NAME "lspy-tracer"

/* A seized thread that cannot be released at once.  This has no pointers, since the sentinel takes
 * it over if lspy dies. */
struct repair {
	_Atomic pid_t tid;    /* 0 if there is no such thread */
	bool is_running_rest; /* its registers are those of `rest`, and not the program's */
	struct transfer transfer;
	struct transfer_rest rest;
	struct transfer_scratch displaced; /* what the stack held in its place */
};

/* As soon as the registers are read: if lspy is killed before this, so may the target be. */
void repair_at_stop(const struct stop *stop, const struct thread_state *state);

/* Just before the release, so that a signal that has come meanwhile still gives its EINTR. */
void repair_at_release(const struct stop *stop, const struct thread_state *state);

/* For a thread that the caller has seized and interrupted.  Waits for its stop, repairs whatever
 * needs it, and releases it. */
void repair_see_through(struct repair *repair);

/* The same, in another process than the one that began it and is dying or dead. */
void repair_take_over(struct repair *repair);
