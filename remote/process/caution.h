/* caution.h - deciding whether a stop could harm a thread, where /proc does not show its call.
 *
 * It never shows that of a running thread, and some kernels do not show a sleeper's.  What
 * earlier stops have found then stands in for it. */
#pragma once

#include "remote/process/known_calls.h"
#include "remote/process/transfer.h"

/* Per thread; all zeroes at first. */
struct caution {
	struct transfer_watch transfers;
	struct known_calls cut_calls, sleeps;
	int64_t in_call_since_ns, system_ns; /* CPU times since it has been found in a cut call */
	int64_t released_at;                 /* noted only where lspy is blind */
	int64_t pending_since;               /* of its channel; 0 if that is known */
	int wasted_stops; /* of its sleeps: these lengthened a timeout, and taught nothing */
};

/* Leaves it as at first. */
void caution_clear(struct caution *caution);

struct transfer_risk {
	bool forbids_stop;
	bool is_inside;                  /* most likely, it is in a transfer right now */
	const struct proc_syscall *call; /* that transfer, if it is known; or NULL */
};

/* Call before each stop of a running thread, with its fresh `stat`. */
struct transfer_risk caution_judge_running(struct caution *caution, struct task *task,
					   const struct proc_stat *stat, struct memory *memory);

/* For a sleeper whose call /proc hides: whether a later look will tell more about it. */
bool caution_awaits_channel(struct caution *caution, const struct task *task);

/* Whether sleepers are known only by what stops have found, as under gVisor. */
bool caution_is_blind(void);

/* If so, a thread that lspy has released shows as D until it gets a CPU.  The second function
 * makes that an R. */
void caution_note_release(struct caution *caution);
void caution_correct_state(const struct caution *caution, struct proc_stat *stat);

/* If so, the call that a sleeper is in, or NULL if it is in none that is known. */
const struct proc_syscall *caution_recall_sleep(const struct caution *caution,
						struct memory *memory);

/* If so, whether a sleeper may be stopped.  `recalled` may be NULL.  With `is_new`, it has slept
 * so briefly that a timeout which begins anew is hardly longer. */
bool caution_allows_blind_stop(struct caution *caution, struct task *task,
			       const struct proc_stat *stat, const struct proc_syscall *recalled,
			       bool is_new);

/* Takes over `known`, which has no return addresses if the stack was not whole. */
void caution_learn_cut(struct caution *caution, struct known_call known);
void caution_learn_sleep(struct caution *caution, const struct task *task, struct known_call known);
