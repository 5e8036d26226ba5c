/* run.h - a stretch of a target's code, translated once for the emulator to run many times.
 *
 * A run is a superblock: it has one entry and many exits.  It goes on past a conditional jump,
 * through a direct jump or call, and back out of such a call.  Its steps are the lifter's
 * operations, less those whose results nothing uses, and with common neighbours joined into one. */
#pragma once

#include "extract/code/lift.h"

enum {
	/* flags = (a & mask) - b, as for OP_COMPARE; then a jump to `target` if the condition
	 * holds. */
	OP_BRANCH = OP_TRAP + 1,
};

/* No step is an OP_MOVE, OP_CALL, OP_RETURN or OP_TRAP. */
struct step {
	struct op op;
	uint64_t mask; /* the bits of the result that are kept */
	addr_t target;
	uint32_t work; /* the lifter's operations from the run's start to here */
};

/* Its last step always jumps.  A jump to 0 is a failure. */
struct run {
	addr_t address;
	size_t count;
	struct step steps[];
};

/* From malloc.  NULL if no instruction is there. */
struct run *run_translate(struct lifter *lifter, struct memory *code, addr_t address);
