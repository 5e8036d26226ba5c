/* meaning.h - what each operation makes of known numbers.  The evaluator and the emulator share it.
 */
#pragma once

#include "extract/code/lift.h"

static inline uint64_t reverse_bits(uint64_t word)
{
	uint64_t reversed = 0;

	for (unsigned bit = 0; bit < 64; bit++)
		reversed |= (word >> bit & 1) << (63 - bit);
	return reversed;
}

/* By zero it gives zero, as on arm64.  The one quotient that overflows wraps round. */
static inline uint64_t divide_signed(uint64_t a, uint64_t b)
{
	if (b == UINT64_MAX)
		return -a;
	return b ? (uint64_t)((int64_t)a / (int64_t)b) : 0;
}

/* For the operations before OP_MOVE. */
static inline uint64_t op_compute(enum op_kind kind, uint64_t a, uint64_t b)
{
	switch (kind) {
	case OP_ADD:
		return a + b;
	case OP_SUB:
		return a - b;
	case OP_MUL:
		return a * b;
	case OP_AND:
		return a & b;
	case OP_OR:
		return a | b;
	case OP_XOR:
		return a ^ b;
	case OP_SHL:
		return a << (b & 63);
	case OP_SHR:
		return a >> (b & 63);
	case OP_SAR:
		return (uint64_t)((int64_t)a >> (b & 63));
	case OP_MUL_HIGH:
		return (uint64_t)((unsigned __int128)a * b >> 64);
	case OP_MUL_HIGH_SIGNED:
		return (uint64_t)((__int128)(int64_t)a * (int64_t)b >> 64);
	case OP_DIVIDE:
		return b ? a / b : 0;
	case OP_DIVIDE_SIGNED:
		return divide_signed(a, b);
	case OP_LEADING_ZEROS:
		return a ? (uint64_t)__builtin_clzll(a) : 64;
	case OP_COUNT_ONES:
		return (uint64_t)__builtin_popcountll(a);
	default:
		return reverse_bits(a);
	}
}

/* OP_MOVE or OP_SIGN_EXTEND, of 1 to 8 bytes. */
static inline uint64_t op_extend(enum op_kind kind, uint64_t a, unsigned size)
{
	unsigned spare = 64 - 8 * size;

	return op_compute(kind == OP_MOVE ? OP_SHR : OP_SAR, a << (spare & 63), spare);
}

/* After a comparison of `size` bytes.  For the conditions from IF_EQUAL to IF_NOT_NEGATIVE. */
static inline bool condition_holds(enum condition condition, uint64_t a, uint64_t b, unsigned size)
{
	bool is_negated = condition & 1;

	a <<= (64 - 8 * size) & 63;
	b <<= (64 - 8 * size) & 63;
	/* The commonest is spared the switch. */
	if ((condition & ~1u) == IF_EQUAL)
		return (a == b) != is_negated;
	switch (condition & ~1u) {
	case IF_BELOW:
		return (a < b) != is_negated;
	case IF_ABOVE:
		return (a > b) != is_negated;
	case IF_LESS:
		return ((int64_t)a < (int64_t)b) != is_negated;
	case IF_GREATER:
		return ((int64_t)a > (int64_t)b) != is_negated;
	default:
		return ((int64_t)(a - b) < 0) != is_negated;
	}
}

/* After OP_SET_FLAGS. */
static inline bool condition_is_set(enum condition condition, uint64_t bits)
{
	return (bits >> (condition & ~1u) & 1) != (condition & 1);
}

/* OP_COMPARE_SIGNED leaves these unknown. */
static inline bool condition_is_unsigned(enum condition condition)
{
	return condition >= IF_BELOW && condition <= IF_NOT_ABOVE;
}
