/* lift.h - the groups of x86-64 instructions.  Each gives false for one that is not its own. */
#pragma once

#include "extract/code/x86/operand.h"

bool x86_lift_integer(struct instruction *out, unsigned id, const cs_x86_op *operands,
		      unsigned count);
bool x86_lift_vector(struct instruction *out, unsigned id, const cs_x86_op *operands,
		     unsigned count);

static inline struct operand x86_choose(struct instruction *out, enum condition condition,
					struct operand a, struct operand b)
{
	return emit_select(out, condition, X86_RESULT, a, b);
}
