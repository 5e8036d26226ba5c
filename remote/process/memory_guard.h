/* memory_guard.h - keeping lspy from using up memory that its target needs.
 *
 * lspy often runs in its target's container.  At that cgroup's limit the kernel kills the largest
 * process, which is the target.  So whatever can grow asks here, and stops well before the limit.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/err.h"

/* All zeroes is one that watches lspy's own memory. */
struct memory_guard {
	/* Set if lspy makes another process take memory, and how much at most. */
	pid_t other;
	uint64_t other_bytes;

	int64_t next_check;
	uint64_t spare; /* at the last check */
};

/* Whether lspy may go on growing.  It may be called often: it reads the kernel's figures only
 * when what was left at the last check could have been used up. */
bool memory_guard_allows(struct memory_guard *guard);

/* Says why it did not.  Returns false. */
bool memory_guard_explain(const struct memory_guard *guard, struct err *err);

/* Whether lspy may take so much more in one step. */
bool memory_guard_has_room(uint64_t bytes);

/* The least that the machine and lspy's cgroups have to spare. */
uint64_t memory_guard_spare(void);

/* Asks the kernel to kill lspy first if memory runs out after all.  Children inherit this. */
void memory_guard_volunteer(void);
