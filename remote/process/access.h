/* access.h - whether lspy may read and stop a process, and if not, the smallest fix. */
#pragma once

#include <sys/types.h>

#include "base/err.h"

/* Whether /proc is there, and shows lspy's own pid namespace. */
bool access_check_proc(struct err *err);

/* Finds the process that `*pid`, which may be one of its threads, belongs to, and
 * checks that it can be read and, if `will_stop`, stopped.  It is not disturbed. */
bool access_check(pid_t *pid, bool will_stop, struct err *err);

/* A thread of the process that has not exited; 0 if there is none. */
pid_t access_live_thread(pid_t pid);
