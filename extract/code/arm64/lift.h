/* lift.h - what the parts of the arm64 lifter share.
 *
 * Operands are read from the instruction's own bit fields.  capstone presents one
 * encoding under many aliases, and versions 4 and 5 disagree about them. */
#pragma once

#include "extract/code/lift_cpu.h"

enum {
	ARM64_FIRST = SLOT_SCRATCH,
	ARM64_SECOND,
	ARM64_RESULT,
	ARM64_ADDRESS,
	ARM64_SPARE,
	ARM64_DISCARD, /* takes what is written to the zero register */
};

/* Where register numbers stand in an instruction. */
enum arm64_field {
	ARM64_RD = 0,
	ARM64_RN = 5,
	ARM64_RA = 10,
	ARM64_RM = 16,
};

static inline unsigned arm64_bits(uint32_t word, unsigned low, unsigned count)
{
	return word >> low & ((1u << count) - 1);
}

static inline bool arm64_bit(uint32_t word, unsigned position)
{
	return word >> position & 1;
}

static inline int64_t arm64_signed_bits(uint32_t word, unsigned low, unsigned count)
{
	return (int64_t)((uint64_t)word << (64 - low - count)) >> (64 - count);
}

/* Register 31 is sp in these two, and the zero register in the next two. */
static inline unsigned arm64_slot_or_sp(uint32_t word, enum arm64_field field)
{
	return arm64_bits(word, field, 5);
}

static inline struct operand arm64_read_or_sp(uint32_t word, enum arm64_field field)
{
	return in_slot(arm64_slot_or_sp(word, field));
}

static inline unsigned arm64_slot(uint32_t word, enum arm64_field field)
{
	unsigned slot = arm64_slot_or_sp(word, field);

	return slot == ARM64_SP ? ARM64_DISCARD : slot;
}

static inline struct operand arm64_read(uint32_t word, enum arm64_field field)
{
	unsigned slot = arm64_slot_or_sp(word, field);

	return slot == ARM64_SP ? immediate(0) : in_slot(slot);
}

/* The low half of a vector register.  The high half is the next slot. */
static inline unsigned arm64_vector(uint32_t word, enum arm64_field field)
{
	return SLOT_VECTOR + 2 * arm64_bits(word, field, 5);
}

/* Of a four-bit condition code. */
enum condition arm64_condition(unsigned code);

/* Rm, widened as bits 13 to 15 say, and shifted left. */
struct operand arm64_extended(struct instruction *out, uint32_t word, unsigned shift);

/* An encoding is the words that equal `value` under `mask`.  Its function returns
 * false for a form that it does not know, and what it has emitted is then dropped. */
struct arm64_encoding {
	uint32_t mask, value;
	bool (*lift)(struct instruction *out, uint32_t word);
};

/* Each ends with an entry of zeroes. */
extern const struct arm64_encoding arm64_integer[], arm64_memory[], arm64_vectors[];
