/* known_calls.h - recognising, without a stop, a system call in which a stop once found a thread.
 *
 * A call is known by the return addresses on the stack, from the root down to the call.  If the
 * thread is anywhere else, some function on that way has made another call since, and that has
 * overwritten its return address.  */
#pragma once

#include "remote/process/procfs.h"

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

struct known_call {
	struct proc_syscall call;           /* its arguments may differ the next time */
	VEC(struct return_address) returns; /* leaf first */
};

enum {
	KNOWN_CALLS_MAX = 8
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

/* Leaves it empty and usable. */
void known_calls_clear(struct known_calls *calls);
