/* stop_history.h - what earlier stops have found of one thread.
 *
 * /proc never shows the system call of a running thread, and under gVisor not even a sleeper's.
 * The history then stands in for it, to decide whether the thread may be stopped. */
#pragma once

#include "remote/process/task.h"

/* arm64 keeps the innermost return address in a register, where it cannot be seen. */
#ifdef __x86_64__
#define KNOWN_CALLS_WORK true
#else
#define KNOWN_CALLS_WORK false
#endif

/* A native frame's pc and stack pointer.  The former is stored just below the latter. */
struct return_address {
	addr_t pc, sp;
};

/* A system call in which a stop once found the thread.  It is known again, without a stop, by the
 * return addresses on the stack, from the root down to the call.  If the thread is anywhere else,
 * some function on that way has made another call since, and that has overwritten its return
 * address. */
struct known_call {
	struct proc_syscall call;           /* its arguments may differ the next time */
	VEC(struct return_address) returns; /* leaf first */
};

/* Per thread; all zeroes at first. */
struct known_calls {
	VEC(struct known_call) calls; /* oldest first */
};

/* Takes over `known`, and forgets the oldest call if there are too many.  False if its frames do
 * not lie on one stack, within a reach that can be read at each tick. */
bool known_calls_add(struct known_calls *calls, struct known_call known);

/* The call whose return addresses are all in place, or NULL.  Valid until the next is added. */
const struct proc_syscall *known_calls_find(const struct known_calls *calls, struct memory *memory);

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
