/* waking.h - letting a thread get out of a socket call before it is stopped.
 *
 * When such a call times out, the woken thread looks for signals before it looks at the time.  A
 * stop in those microseconds would have the call restarted, and the timeout served twice. */
#pragma once

#include "remote/process/task.h"

/* Per thread; all zeroes at first. */
struct waking {
	bool examined, in_socket_call; /* its present or last sleep */
	int64_t run_ns;                /* its CPU time during that sleep */
};

/* For a thread that is seen asleep twice in a row.  Only the first call of a sleep costs time. */
void waking_note_sleep(struct waking *waking, const struct task *task,
		       const struct task_activity *activity);

/* For a thread that has run or is runnable.  May wait a moment, and then updates `activity`. */
bool waking_is_under_way(struct waking *waking, struct task *task, struct task_activity *activity);
