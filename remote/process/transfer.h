/* transfer.h - a read or write that a stop has cut short, and the call that moves the rest of it.
 *
 * A call that loops in the kernel returns early when its thread is stopped, as it does for any
 * signal.  A program that does not look at the count then loses data. */
#pragma once

#include <sys/socket.h>

#include "remote/process/registers.h"

struct transfer {
	struct thread_state cut; /* the thread as it came back from the call */
	int64_t done;            /* how much need not be moved again */
	int64_t result;          /* what the program is to get, if nothing more is moved */
	bool is_send;            /* to a socket */
};

/* The rest of a vector cannot be asked for through registers alone. */
struct transfer_scratch {
	struct iovec vector;
	struct msghdr message;
};

struct transfer_rest {
	uint64_t arguments[CPU_ARGUMENT_COUNT];
	addr_t start;   /* of the first byte in memory, for a read or write */
	int64_t length; /* the result that shows it to be complete */
	bool uses_scratch;
	struct transfer_scratch scratch; /* if so, it belongs at transfer_scratch_address() */
};

/* The thread must be stopped for each of these. */

/* Whether the call that it returns from would have gone on but for the stop. */
bool transfer_find_cut(pid_t tid, const struct thread_state *state, struct transfer *transfer);

/* The same call again, for what is left or for a first part of that.  False if nothing is left. */
bool transfer_find_rest(pid_t tid, const struct transfer *transfer, struct transfer_rest *rest);

/* Adds the result of that call. */
void transfer_add(struct transfer *transfer, int64_t result);

/* On the thread's stack, where a signal's frame would go. */
addr_t transfer_scratch_address(const struct transfer *transfer);
