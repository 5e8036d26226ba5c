/* unwind.h - from a thread's registers to its native frames. */
#pragma once

#include "remote/runtime.h"

struct unwinder {
	bool reference; /* every step by libunwind: no fast path */
	struct libunwind *libunwind;
	struct lifter *lifter;

	/* What the last walk lacked, if it ended in WALK_UNPREPARED. */
	struct image *unloaded; /* its CFI, which is not read during a hold */
	addr_t stranger;        /* an executable mapping at this address */
};

void unwinder_init(struct unwinder *unwinder, const struct cpu *cpu, bool reference);
void unwinder_deinit(struct unwinder *unwinder);

/* Fills walk->native and walk->native_status.  Each frame is offered to `vms` first. */
void unwind(struct unwinder *unwinder, struct walk *walk, const struct regs *leaf,
	    struct vm *const *vms, size_t vm_count);
