/* on_cpu.h - telling a thread that has a CPU from one that only wants one.
 *
 * /proc shows both as R.  But a waiting thread stands where it was woken or
 * preempted, usually just behind a system call, and sampling it there would
 * charge that call with CPU time that it never used. */
#pragma once

#include "remote/process/task.h"

/* Per thread.  All zeroes errs toward "yes" until it has learnt better. */
struct on_cpu {
	bool calibrated;
	int64_t difference_while_on; /* its arrivals on a CPU less its departures */
};

/* False on a kernel where on_cpu_check() is always in doubt. */
bool on_cpu_can_tell(void);

/* Whether a thread in state R has a CPU.  `activity` must be fresh.  True if in doubt.
 * Pass the calling thread as `self` if the two share a CPU: then it also counts
 * that it had the CPU until the caller took it, at most `since_ns` ago. */
bool on_cpu_check(struct on_cpu *on_cpu, struct task *task, const struct task_activity *activity,
		  struct task *self, int64_t since_ns);
