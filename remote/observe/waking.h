/* waking.h - letting a thread get out of a socket call before it is stopped.
 *
 * When such a call times out, the woken thread looks for signals before it looks at the time.  A
 * stop in those microseconds would have the call restarted, and the timeout served twice.
 *
 * The sign that it is out is a change on its stack.  CPU time is no such sign: in a virtual
 * machine, a thread can be charged milliseconds before it has done anything. */
#pragma once

#include "remote/process/task.h"

/* Per thread; all zeroes at first. */
struct waking {
	bool examined, in_socket_call; /* its present or last sleep */
	addr_t sp;                     /* during that sleep */
	uint64_t stack_digest;
	struct task_activity activity; /* at the last look */
	int64_t traceless_ns;          /* work of late that was not seen to change the stack */
};

/* For a thread that is seen asleep twice in a row.  Only the first call of a sleep costs time. */
void waking_note_sleep(struct waking *waking, struct task *task, struct memory *memory,
		       const struct task_activity *activity);

/* For a thread that has run or is runnable. */
void waking_note_activity(struct waking *waking, const struct task_activity *activity);

/* For a runnable thread, once its activity is noted. */
bool waking_is_under_way(struct waking *waking, struct memory *memory);
