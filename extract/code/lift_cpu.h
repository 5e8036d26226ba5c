/* lift_cpu.h - what the lifter of each CPU supplies, and helpers for writing one. */
#pragma once

#include <assert.h>
#include <capstone/capstone.h>

#include "extract/code/lift.h"

struct cpu_lifter {
	cs_arch arch;
	cs_mode mode;
	uint8_t alignment, longest; /* of an instruction, in bytes */
	uint8_t call_sizes[8];      /* likeliest first; ends with 0 */
	/* May be NULL.  It has the first say, given `longest` bytes. */
	bool (*lift_known)(const uint8_t *bytes, struct instruction *out);
	void (*lift)(csh capstone, const cs_insn *insn, struct instruction *out);
};

extern const struct cpu_lifter x86_lifter, arm64_lifter;

static inline struct operand in_slot(unsigned slot)
{
	return (struct operand){ (uint8_t)slot, 0 };
}

static inline struct operand immediate(int64_t constant)
{
	return (struct operand){ SLOT_NONE, constant };
}

static inline struct operand operand_plus(struct operand operand, int64_t constant)
{
	operand.constant = (int64_t)((uint64_t)operand.constant + (uint64_t)constant);
	return operand;
}

/* Returns the operation's result, as an operand. */
static inline struct operand emit(struct instruction *out, struct op op)
{
	assert(out->count < INSTRUCTION_OP_MAX);
	out->ops[out->count++] = op;
	return in_slot(op.to);
}

static inline struct operand emit_binary(struct instruction *out, enum op_kind kind, unsigned to,
					 struct operand a, struct operand b)
{
	return emit(out, (struct op){ kind, 8, IF_ALWAYS, (uint8_t)to, a, b });
}

/* OP_MOVE, OP_SIGN_EXTEND, OP_LOAD or OP_FORGET. */
static inline struct operand emit_unary(struct instruction *out, enum op_kind kind, unsigned to,
					struct operand a, unsigned size)
{
	return emit(out,
		    (struct op){ kind, (uint8_t)size, IF_ALWAYS, (uint8_t)to, a, immediate(0) });
}

static inline struct operand emit_forget(struct instruction *out, unsigned slot)
{
	return emit_unary(out, OP_FORGET, slot, immediate(0), 8);
}

static inline struct operand emit_select(struct instruction *out, enum condition condition,
					 unsigned to, struct operand a, struct operand b)
{
	return emit(out, (struct op){ OP_SELECT, 8, condition, (uint8_t)to, a, b });
}

/* OP_STORE, or what sets the flags. */
static inline void emit_effect(struct instruction *out, enum op_kind kind, struct operand a,
			       struct operand b, unsigned size)
{
	emit(out, (struct op){ kind, (uint8_t)size, IF_ALWAYS, SLOT_NONE, a, b });
}

static inline void emit_control(struct instruction *out, enum op_kind kind,
				enum condition condition, struct operand target)
{
	emit(out, (struct op){ kind, 8, condition, SLOT_NONE, target, immediate(0) });
}
