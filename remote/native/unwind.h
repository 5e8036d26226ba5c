/* unwind.h - from a thread's registers to its native frames. */
#pragma once

#include "remote/runtime.h"

struct unwinder {
	bool reference; /* libunwind takes every frame that has CFI: there is no fast path */
	struct libunwind *libunwind;
	struct lifter *lifter;

	/* What the last walk lacked, if it ended in WALK_UNPREPARED. */
	const struct module *unopened; /* its unwind tables, which are not opened during a hold */
	addr_t unknown_code;           /* an executable mapping at this address */
};

void unwinder_init(struct unwinder *unwinder, const struct cpu *cpu, bool reference);
void unwinder_deinit(struct unwinder *unwinder);

/* Fills walk->native and walk->native_status.  Each frame is offered to the `vms` first. */
void unwind(struct unwinder *unwinder, struct walk *walk, const struct regs *leaf,
	    struct vm *const *vms, size_t vm_count);

/* Opens what the last walk lacked of unwinder->unopened.  No thread may be held. */
void unwinder_open_tables(struct unwinder *unwinder, const struct walk_input *input);
