/* hold.h - stopping one thread for a moment, so that it cannot tell.
 *
 * The thread is seized, interrupted, and detached again.  Between holds it is
 * not traced, and if lspy dies during one, the kernel lets it go.
 *
 * Never hold two threads at once (an exec would deadlock), never single-step
 * (lspy's death would then kill the target), and never print while holding. */
#pragma once

#include <signal.h>
#include <time.h>

#include "remote/process/registers.h"
#include "remote/process/task.h"

/* The OS thread that does the tracing.  It is disposable, because ending it is
 * the only way to let go of a thread that was seized but does not stop. */
struct tracer {
	bool spent;      /* it holds on to such a thread: return from `run` soon */
	sigset_t asleep; /* the signal mask to sleep with: it lets Ctrl-Z through */
	struct task self;
	timer_t alarm;
	bool has_alarm;
};

/* Calls `run` on a new tracer and waits for it.  Job control is put off meanwhile. */
void tracer_run(void (*run)(struct tracer *tracer, void *context), void *context);

enum hold_result {
	HOLD_TAKEN,
	HOLD_REFUSED, /* errno says why: the thread is gone, traced by another, or out of bounds */
	HOLD_MISSED,  /* it exited, or did not stop in time */
};

struct hold {
	struct tracer *tracer;
	pid_t tid;    /* 0 unless held */
	int signal;   /* that the thread was about to take */
	bool restart; /* the stop has failed a system call */
	bool alarm_set;
	int64_t since;
	struct thread_state state;
};

/* With `elsewhere`, the thread is believed to be running on another CPU, and
 * spinning for it is quicker than being woken. */
enum hold_result hold_take(struct hold *hold, struct tracer *tracer, pid_t tid, bool elsewhere);

/* Returns how long the thread was held.  Does nothing the second time. */
int64_t hold_release(struct hold *hold);

static inline void hold_release_guard(struct hold *hold)
{
	hold_release(hold);
}
