/* transfer.h - foreseeing the large transfers that a stop would cut short.
 *
 * A read of /dev/urandom or /dev/zero, getrandom, a recv with MSG_WAITALL and a write to a full
 * pipe or socket return early when their thread is stopped, as they do for any signal.  Nothing
 * shows which call a running thread is in, so it is judged by its recent past: much of its time
 * went to the kernel, its reads or writes were large, and no regular file accounts for them. */
#pragma once

#include "base/budget.h"
#include "remote/process/descriptors.h"
#include "remote/process/registers.h"

/* A thread's reads or its writes, when it was last examined. */
struct transfer_way {
	struct io_counts counts;
	uint64_t all_calls_at_last; /* reads and writes, when one of this kind had last ended */
	struct file_positions files;
	bool is_foreseen;
};

/* Per thread; all zeroes at first. */
struct transfer_watch {
	int64_t cpu_ns, system_ns; /* at the last look */
	double system_share;       /* of its recent CPU time */
	bool was_last_in_kernel;   /* where the latest of that time went */

	struct transfer_way reads, writes; /* of a generator, and to a pipe or socket */
	int64_t expected_until_ns; /* by its CPU time: more transfers like one that was seen */
	struct budget budget;
};

/* Call before each stop of a running thread, with its fresh `stat`.  For a thread that stays
 * out of the kernel, it makes no system call. */
bool transfer_is_foreseen(struct transfer_watch *watch, struct task *task,
			  const struct proc_stat *stat);

/* For a thread that is known to be in such a transfer, or to have just been. */
void transfer_note_seen(struct transfer_watch *watch);

/* Whether a thread is returning from a transfer with less than it asked for.  It must still be
 * held, since the lengths may be on its stack. */
bool transfer_is_short(const struct thread_state *state, struct memory *memory);

/* If so, whether the stop is why.  This can wait until after the release. */
bool transfer_was_cut(const struct task *task, const struct thread_state *state);
