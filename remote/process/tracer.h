/* tracer.h - the OS thread that does the tracing.
 *
 * Only the thread that has seized another can release it.  If that has to wait, for a stop that is
 * slow to come or for a repair, this thread stays behind with it, and a new one takes its place.
 * Otherwise it is kept from run to run, since at the process limit no other could be started. */
#pragma once

#include <signal.h>
#include <time.h>

#include "remote/process/task.h"

struct hold;

enum {
	TRACER_FAILURES_IN_A_ROW_MAX = 5
};

struct tracer {
	bool spent;       /* it holds on to a thread: return from `run` at once */
	pid_t unreleased; /* that thread, unless only the tracer's end will let it go */
	sigset_t asleep;  /* the signal mask to sleep with: it lets Ctrl-Z through */
	struct task self;
	struct task_activity activity; /* its own, as last read; all zeroes without schedstat */
	int64_t arrived_at;            /* for tracer_arrival(); 0 until that is asked */
	int64_t cpu_ns;                /* that tracer_take_cpu_time() has given */
	timer_t alarm;
	bool has_alarm;
	struct hold *hold; /* the one in progress */

	/* Holds in which the kernel gave an answer that it should not have. */
	int failures_in_a_row;
	int64_t failed_ns; /* for how long they held threads; whoever charges that clears it */
};

/* Calls `run` on the tracer and waits for it.  Job control is put off meanwhile.
 * If no thread can be started, `run` is called directly, and can hold nothing. */
void tracer_run(void (*run)(struct tracer *tracer, void *context), void *context);

void tracer_read_activity(struct tracer *tracer);

/* When it got the CPU that it had at that reading, by that CPU's own clock; 0 if unknown. */
int64_t tracer_arrival(struct tracer *tracer);

/* What the calling tracer has used since the last call. */
int64_t tracer_take_cpu_time(struct tracer *tracer);

/* Moves the calling thread once, if it is allowed more than one CPU. */
void tracer_move_to_other_cpu(void);

/* Interrupts the tracer's waits at this interval, or with 0 no more.  False if it cannot. */
bool tracer_set_alarm(const struct tracer *tracer, int64_t interval_ns);

/* Why no thread can be held, as a phrase for the user; NULL if threads can be. */
const char *tracer_obstacle(void);

/* Counts a failed hold, in which `call` gave `error`.  Too many end the holding. */
void tracer_note_failure(struct tracer *tracer, const char *call, int error);
bool tracer_has_just_failed(void);

/* NULL on any other thread.  This and tracer_abandon() may be called by a signal handler. */
struct tracer *tracer_of_this_thread(void);

/* Ends the tracer's thread on the spot, and lets tracer_run() return. */
_Noreturn void tracer_abandon(void);

/* Ends the thread, if there is one. */
void tracer_end(void);
