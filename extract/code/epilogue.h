/* epilogue.h - an unwind rule for code without CFI, read off its way to a return. */
#pragma once

#include "extract/code/lift.h"
#include "extract/elf/cfi.h"

/* Follows the code from `pc`, which is a return address if `after_call`.  The
 * rule is CFI_NONE if no return is within reach. */
struct cfi_rule epilogue_rule_in(struct lifter *lifter, struct memory *code, addr_t pc,
				 bool after_call);

static inline struct cfi_rule epilogue_rule(struct lifter *lifter, struct image *image, addr_t pc,
					    bool after_call)
{
	return epilogue_rule_in(lifter, image_memory(image), pc, after_call);
}
