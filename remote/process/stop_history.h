/* stop_history.h - what earlier stops have found of one thread.
 *
 * /proc never shows the system call of a running thread, and under gVisor not even a sleeper's.
 * The history then stands in for it, to decide whether the thread may be stopped. */
#pragma once

#include "remote/process/known_calls.h"
#include "remote/process/task.h"

/* All zeroes at first. */
struct stop_history {
	struct known_calls transfers; /* that had to be repaired */
	int64_t system_ns;            /* the thread's time in the kernel, at the last look */
	int64_t cpu_ns_in_kernel;     /* its CPU time when that last grew */

	struct known_calls sleeps;
	int64_t released_at;
	int wasted_stops; /* of sleeps: each has lengthened a timeout, and taught nothing */

	int64_t wchan_missing_since; /* 0 once /proc/PID/wchan has named the wait. */
};

/* Leaves it as at first. */
void stop_history_clear(struct stop_history *history);

/* The repaired transfer that a running thread is in again, or NULL.  It is not to be stopped there:
 * a repair costs time, and leaves a wrong count if lspy is killed in the midst of it. */
const struct proc_syscall *stop_history_find_transfer(struct stop_history *history,
						      const struct proc_stat *stat,
						      struct memory *memory);

/* For a sleeper whose call /proc hides: whether a later look at its wchan will tell more. */
bool stop_history_awaits_wchan(struct stop_history *history, pid_t tid);

/* Whether sleepers are known only by what stops have found.  The rest is for that case. */
bool stop_history_is_only_guide(void);

/* gVisor shows a released thread as D until it gets a CPU.  This makes that an R. */
void stop_history_correct_state(const struct stop_history *history, struct proc_stat *stat);

/* The call that a sleeper is in, or NULL if it is in none that is known. */
const struct proc_syscall *stop_history_find_sleep(const struct stop_history *history,
						   struct memory *memory);

/* `call` is that call.  With `is_new`, the thread has slept so briefly that a timeout which begins
 * anew is hardly longer. */
bool stop_history_allows_stop(const struct stop_history *history, pid_t tid,
			      const struct proc_syscall *call, bool is_new);

/* Takes over `known`, which has no return addresses if the stack was not whole. */
void stop_history_add_sleep(struct stop_history *history, pid_t tid, struct known_call known);
