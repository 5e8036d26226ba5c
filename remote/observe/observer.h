/* observer.h - turning /proc into observations, with as few reads as will do. */
#pragma once

#include "remote/observe/observation.h"
#include "remote/observe/waking.h"
#include "remote/process/tracer.h"

/* Tells a thread that has a CPU from one that only wants one.  /proc shows both as R.  But a
 * waiting thread stands where it was woken or preempted, usually just behind a system call, and
 * sampling it there would charge that call with CPU time that it never used. */
struct on_cpu {
	bool calibrated;
	int64_t difference_while_on; /* its arrivals on a CPU less its departures */
	int64_t run_ns_at_last_wait; /* for a rival's time slice */
};

/* True of the commonest runnable thread, one that is simply busy.  That saves a read. */
bool on_cpu_has_no_rival(struct on_cpu *on_cpu, const struct observation *seen,
			 const struct observation *last);

/* What was taken for "off" means "on", until the thread shows otherwise. */
void on_cpu_doubt(struct on_cpu *on_cpu);

/* False on a kernel that lacks the counters. */
bool on_cpu_can_tell(void);

/* Per thread; all zeroes at first. */
struct observer {
	struct observation last;
	struct proc_stat stat;
	bool has_run; /* between the last two looks.  Then the last has read `stat` afresh. */
	struct on_cpu on_cpu;
	struct waking waking;
};

/* `self` is the calling thread, which woke for this tick at `tick_ns`.  `memory` is the thread's.
 * Unless a thread has run, this is one short read. */
const struct observation *observer_look(struct observer *observer, struct task *task,
					struct memory *memory, struct tracer *self,
					int64_t tick_ns);

/* The counters alone.  The state is THREAD_GONE, or else THREAD_RUNNABLE. */
struct observation observer_read_clocks(struct task *task, int64_t now);
