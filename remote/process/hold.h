/* hold.h - stopping one thread for a moment, so that it cannot tell.
 *
 * The thread is seized, interrupted, and detached again.  Between holds it is
 * not traced, and if lspy dies during one, the kernel lets it go.
 *
 * Never hold two threads at once (an exec would deadlock), never single-step
 * (lspy's death would then kill the target), and never print while holding. */
#pragma once

#include "remote/process/registers.h"
#include "remote/process/stop.h"
#include "remote/process/tracer.h"

enum hold_result {
	HOLD_TAKEN,
	HOLD_REFUSED, /* errno says why: the thread is gone, traced by another, or out of bounds */
	HOLD_MISSED,  /* it exited, is being repaired or did not stop in time, or the kernel failed
		       */
};

struct hold {
	struct tracer *tracer;
	pid_t tid; /* 0 unless held */
	struct stop stop;
	bool needs_repair; /* The holder sets this if the stop has cut a transfer short. */
	bool was_slow;     /* the stop did not come at once */
	bool alarm_set;
	int64_t since;
	int64_t waited_ns; /* for the thread to get a CPU */
	struct thread_state state;
};

/* With `elsewhere`, the thread is believed to be running on another CPU, and spinning for it is
 * quicker than being woken.  A thread must get a CPU to stop, which lspy awaits for `patience_ns`.
 * Unless it is taken, nothing is left to release. */
enum hold_result hold_take(struct hold *hold, struct tracer *tracer, pid_t tid, bool elsewhere,
			   int64_t patience_ns);

/* Returns how long the thread was held.  Does nothing the second time. */
int64_t hold_release(struct hold *hold);
