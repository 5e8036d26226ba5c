/* lift.h - what the parts of the x86-64 lifter share. */
#pragma once

#include "extract/code/lift_cpu.h"

enum {
	X86_ADDRESS = SLOT_SCRATCH, /* an instruction has at most one explicit memory operand */
	X86_INDEX,
	X86_FIRST,
	X86_SECOND,
	X86_RESULT,
	X86_SPARE,
};

/* The slot that holds a capstone register, or its low half; SLOT_NONE if none does. */
unsigned x86_slot(unsigned reg);

struct operand x86_address(struct instruction *out, const cs_x86_op *operand);

/* Bits beyond the operand's size are arbitrary.  May use the slot `scratch`. */
struct operand x86_read(struct instruction *out, const cs_x86_op *operand, unsigned scratch);

void x86_write(struct instruction *out, const cs_x86_op *operand, struct operand value);

/* Half 0 or 1 of a vector register or of 16 bytes of memory. */
struct operand x86_read_half(struct instruction *out, const cs_x86_op *operand, unsigned half,
			     unsigned scratch);
void x86_write_half(struct instruction *out, const cs_x86_op *operand, unsigned half,
		    struct operand value);

/* Forgets the register, or the memory, that an operand names. */
void x86_spoil(struct instruction *out, const cs_x86_op *operand);
void x86_spoil_register(struct instruction *out, unsigned reg);

/* The groups of instructions.  Each gives false for one that is not its own. */
bool x86_lift_integer(struct instruction *out, unsigned id, const cs_x86_op *operands,
		      unsigned count);
bool x86_lift_vector(struct instruction *out, unsigned id, const cs_x86_op *operands,
		     unsigned count);
