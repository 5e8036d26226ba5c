/* on_cpu.h - telling a thread that has a CPU from one that only wants one.
 *
 * /proc shows both as R.  But a waiting thread stands where it was woken or
 * preempted, usually just behind a system call, and sampling it there would
 * charge that call with CPU time that it never used. */
#pragma once

#include "remote/process/tracer.h"

/* Per thread.  All zeroes at first. */
struct on_cpu {
	bool calibrated;
	int64_t difference_while_on; /* its arrivals on a CPU less its departures */
};

/* What was taken for "off" means "on", until the thread shows otherwise. */
void on_cpu_doubt(struct on_cpu *on_cpu);

/* False on a kernel that lacks the counters. */
bool on_cpu_can_tell(void);

/* Whether a thread in state R has a CPU, by its counters of this moment.
 * Pass the calling thread as `self` if the two share a CPU: then it counts that the thread had the
 * CPU until the caller took it.  The caller has read its own activity since. */
bool on_cpu_check(struct on_cpu *on_cpu, const struct task_activity *activity,
		  const struct task_switches *switches, struct tracer *self);
