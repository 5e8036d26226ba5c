/* lift.h - machine instructions as a few operations that name no CPU. */
#pragma once

#include "base/cpu.h"
#include "base/guard.h"

/* Slots are 64 bits wide.  Those below REG_COUNT are the CPU's registers, by DWARF number. */
enum {
	SLOT_THREAD = REG_COUNT,        /* the thread pointer */
	SLOT_SCRATCH,                   /* eight, dead after each instruction */
	SLOT_VECTOR = SLOT_SCRATCH + 8, /* the low and high half of each vector register */
	SLOT_COUNT = SLOT_VECTOR + 2 * 32,
	SLOT_NONE = 0xff,
};

enum op_kind {
	/* to = a OP b */
	OP_ADD,
	OP_SUB,
	OP_MUL,
	OP_AND,
	OP_OR,
	OP_XOR,
	OP_SHL,
	OP_SHR,
	OP_SAR,

	/* The same, but nothing is known of the result unless both are known. */
	OP_MUL_HIGH, /* the upper 64 bits */
	OP_MUL_HIGH_SIGNED,
	OP_DIVIDE,
	OP_DIVIDE_SIGNED,
	OP_LEADING_ZEROS, /* these three ignore b */
	OP_COUNT_ONES,
	OP_REVERSE_BITS,

	OP_MOVE,        /* to = the low `size` bytes of a */
	OP_SIGN_EXTEND, /* the same, signed */
	OP_SELECT,      /* to = condition ? a : b */
	OP_LOAD,        /* to = `size` bytes at a */
	OP_STORE,       /* `size` bytes at a = b; size 0 spoils everything from a upwards */
	OP_FORGET,      /* to = something unknown; SLOT_NONE stands for the flags */
	OP_FILL,        /* as many times as slot `to` says, `size` bytes from a upwards = b */

	OP_COMPARE,        /* flags = a - b, in `size` bytes */
	OP_COMPARE_SIGNED, /* the same, but unsigned conditions become unknown */
	OP_SET_FLAGS,      /* unless b is 0, the even conditions hold whose bits are set in a */

	OP_JUMP, /* to a, if the condition holds */
	OP_CALL, /* the evaluator saves the return address, as the CPU would */
	OP_RETURN,
	OP_TRAP,
};

static inline bool op_commutes(enum op_kind kind)
{
	return kind <= OP_XOR && kind != OP_SUB;
}

/* Each is followed by its opposite, so `condition ^ 1` negates. */
enum condition {
	IF_ALWAYS,
	IF_UNKNOWN,
	IF_EQUAL,
	IF_NOT_EQUAL,
	IF_BELOW,
	IF_NOT_BELOW,
	IF_ABOVE,
	IF_NOT_ABOVE,
	IF_LESS,
	IF_NOT_LESS,
	IF_GREATER,
	IF_NOT_GREATER,
	IF_NEGATIVE,
	IF_NOT_NEGATIVE,
	IF_ZERO, /* for jumps only: tests `size` bytes of b, and leaves the flags alone */
	IF_NOT_ZERO,
};

/* A slot's content plus a constant, or with SLOT_NONE the constant alone. */
struct operand {
	uint8_t slot;
	int64_t constant;
};

struct op {
	uint8_t kind, size, condition, to;
	struct operand a, b;
};

enum {
	INSTRUCTION_OP_MAX = 24
};

/* Only the last operation can change the flow of control. */
struct instruction {
	addr_t address, next;
	size_t count;
	struct op ops[INSTRUCTION_OP_MAX];
};

struct lifter;

/* NULL if there is no lifter for the CPU. */
struct lifter *lifter_create(const struct cpu *cpu);
void lifter_destroy(struct lifter *lifter);
DEFINE_GUARD(lifter_destroy, struct lifter *)

const struct cpu *lifter_cpu(const struct lifter *lifter);

/* Instructions start at multiples of this. */
unsigned lift_alignment(const struct lifter *lifter);

/* False if the bytes are unreadable or no instruction.  One that the lifter does
 * not know becomes operations that forget whatever it may write. */
bool lift(struct lifter *lifter, struct memory *code, addr_t address, struct instruction *lifted);

/* Whether `address` is just behind a call.  `target` gets 0 for an indirect one. */
bool lift_call_before(struct lifter *lifter, struct memory *code, addr_t address, addr_t *target);
