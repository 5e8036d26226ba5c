/* integer.c - arithmetic, logic and conditions on general registers. */
#include "extract/code/arm64/lift.h"

static unsigned size_of(uint32_t word)
{
	return arm64_bit(word, 31) ? 8 : 4;
}

/* 1 to 64 of them. */
static uint64_t ones(unsigned count)
{
	return UINT64_MAX >> (64 - count);
}

static bool finish_in(struct instruction *out, uint32_t word, unsigned slot, struct operand value)
{
	emit_unary(out, OP_MOVE, slot, value, size_of(word));
	return true;
}

static bool finish(struct instruction *out, uint32_t word, struct operand value)
{
	return finish_in(out, word, arm64_slot(word, ARM64_RD), value);
}

static struct operand compute(struct instruction *out, enum op_kind kind, struct operand a,
			      struct operand b)
{
	return emit_binary(out, kind, ARM64_RESULT, a, b);
}

enum condition arm64_condition(unsigned code)
{
	static const uint8_t pairs[] = { IF_EQUAL, IF_NOT_BELOW, IF_NEGATIVE, IF_UNKNOWN,
					 IF_ABOVE, IF_NOT_LESS,  IF_GREATER,  IF_ALWAYS };
	unsigned condition = pairs[code >> 1];

	return condition <= IF_UNKNOWN ? condition : condition ^ (code & 1);
}

struct operand arm64_extended(struct instruction *out, uint32_t word, unsigned shift)
{
	struct operand value =
		emit_unary(out, arm64_bit(word, 15) ? OP_SIGN_EXTEND : OP_MOVE, ARM64_SECOND,
			   arm64_read(word, ARM64_RM), 1u << arm64_bits(word, 13, 2));

	return emit_binary(out, OP_SHL, ARM64_SECOND, value, immediate(shift));
}

/* The low part of `high`:`low`, once shifted right by `count`. */
static struct operand funnel(struct instruction *out, struct operand high, struct operand low,
			     unsigned count, unsigned size)
{
	if (!count)
		return low;
	high = emit_binary(out, OP_SHL, ARM64_SPARE, high, immediate(8 * size - count));
	low = emit_unary(out, OP_MOVE, ARM64_SECOND, low, size);
	low = emit_binary(out, OP_SHR, ARM64_SECOND, low, immediate(count));
	return emit_binary(out, OP_OR, ARM64_SECOND, high, low);
}

static struct operand shift(struct instruction *out, enum op_kind kind, struct operand value,
			    struct operand count, unsigned size)
{
	if (kind != OP_SHL)
		value = emit_unary(out, kind == OP_SAR ? OP_SIGN_EXTEND : OP_MOVE, ARM64_SECOND,
				   value, size);
	return emit_binary(out, kind, ARM64_SECOND, value, count);
}

static struct operand shifted_register(struct instruction *out, uint32_t word)
{
	unsigned size = size_of(word), kind = arm64_bits(word, 22, 2);
	unsigned count = arm64_bits(word, 10, 6) % (8 * size);
	struct operand value = arm64_read(word, ARM64_RM);

	if (kind == 3)
		return funnel(out, value, value, count, size);
	return count ? shift(out, OP_SHL + kind, value, immediate(count), size) : value;
}

/* a + b compares as a - -b does, but for the carry and the one b that has no negative. */
static void compare_sum(struct instruction *out, struct operand a, struct operand b, unsigned size)
{
	struct operand negative = emit_binary(out, OP_SUB, ARM64_SPARE, immediate(0), b);

	emit_effect(out, OP_COMPARE_SIGNED, b, immediate(size == 8 ? INT64_MIN : INT32_MIN), size);

	struct operand doubt = emit_select(out, IF_EQUAL, ARM64_RESULT,
					   emit_forget(out, ARM64_RESULT), immediate(0));
	emit_effect(out, OP_COMPARE_SIGNED, a, negative, size);
	emit_effect(out, OP_SET_FLAGS, immediate(0), doubt, 8);
}

/* The flags of a - b if bit 30 is set, and otherwise of a + b. */
static void compare(struct instruction *out, uint32_t word, struct operand a, struct operand b)
{
	if (arm64_bit(word, 30))
		emit_effect(out, OP_COMPARE, a, b, size_of(word));
	else if (b.slot == SLOT_NONE && b.constant)
		emit_effect(out, OP_COMPARE, a, immediate(-b.constant), size_of(word));
	else
		compare_sum(out, a, b, size_of(word));
}

static bool add(struct instruction *out, uint32_t word, unsigned slot, struct operand a,
		struct operand b)
{
	if (arm64_bit(word, 29)) {
		compare(out, word, a, b);
		slot = arm64_slot(word, ARM64_RD);
	}
	return finish_in(out, word, slot,
			 compute(out, arm64_bit(word, 30) ? OP_SUB : OP_ADD, a, b));
}

static bool add_immediate(struct instruction *out, uint32_t word)
{
	return add(out, word, arm64_slot_or_sp(word, ARM64_RD), arm64_read_or_sp(word, ARM64_RN),
		   immediate(arm64_bits(word, 10, 12) << (arm64_bit(word, 22) ? 12 : 0)));
}

static bool add_shifted(struct instruction *out, uint32_t word)
{
	return add(out, word, arm64_slot(word, ARM64_RD), arm64_read(word, ARM64_RN),
		   shifted_register(out, word));
}

static bool add_extended(struct instruction *out, uint32_t word)
{
	return add(out, word, arm64_slot_or_sp(word, ARM64_RD), arm64_read_or_sp(word, ARM64_RN),
		   arm64_extended(out, word, arm64_bits(word, 10, 3)));
}

static bool logic(struct instruction *out, uint32_t word, unsigned slot, struct operand b)
{
	static const uint8_t kinds[] = { OP_AND, OP_OR, OP_XOR, OP_AND };
	unsigned operation = arm64_bits(word, 29, 2);
	struct operand result = compute(out, kinds[operation], arm64_read(word, ARM64_RN), b);

	if (operation != 3)
		return finish_in(out, word, slot, result);
	/* The first makes the event.  Unlike it, a test of bits clears the carry. */
	emit_effect(out, OP_COMPARE, result, immediate(0), size_of(word));
	emit_effect(out, OP_COMPARE_SIGNED, result, immediate(0), size_of(word));
	return finish(out, word, result);
}

static bool logic_shifted(struct instruction *out, uint32_t word)
{
	struct operand b = shifted_register(out, word);

	if (arm64_bit(word, 21))
		b = emit_binary(out, OP_XOR, ARM64_SECOND, b, immediate(-1));
	else if (arm64_bits(word, 29, 2) == 1 && arm64_read(word, ARM64_RN).slot == SLOT_NONE)
		return finish(out, word, b);
	return logic(out, word, arm64_slot(word, ARM64_RD), b);
}

/* A rotated run of ones, repeated in elements of 2 to 64 bits.  0 if the fields spell none. */
static uint64_t repeated_mask(uint32_t word)
{
	unsigned last = arm64_bits(word, 10, 6), width = 64;

	if (!arm64_bit(word, 22))
		for (width = 32; last & width; width /= 2)
			continue;
	if (width < 2 || width > 8 * size_of(word) || last % width == width - 1)
		return 0;

	unsigned rotation = arm64_bits(word, 16, 6) % width;
	uint64_t mask = ones(last % width + 1);

	if (rotation)
		mask = (mask >> rotation | mask << (width - rotation)) & ones(width);
	for (; width < 8 * size_of(word); width *= 2)
		mask |= mask << width;
	return mask;
}

/* Where other CPUs narrow or widen, this one masks. */
static struct operand low_bits(struct instruction *out, struct operand value, unsigned count)
{
	if (count == 8 || count == 16 || count == 32)
		return emit_unary(out, OP_MOVE, ARM64_SECOND, value, count / 8);
	return emit_binary(out, OP_AND, ARM64_SECOND, value, immediate((int64_t)ones(count)));
}

static bool logic_immediate(struct instruction *out, uint32_t word)
{
	uint64_t mask = repeated_mask(word);
	unsigned slot = arm64_slot_or_sp(word, ARM64_RD);

	if (!mask)
		return false;
	if (!arm64_bits(word, 29, 2) && !(mask & (mask + 1)))
		return finish_in(out, word, slot,
				 low_bits(out, arm64_read(word, ARM64_RN),
					  (unsigned)__builtin_popcountll(mask)));
	return logic(out, word, slot,
		     immediate(size_of(word) == 4 ? (int32_t)mask : (int64_t)mask));
}

static bool move_wide(struct instruction *out, uint32_t word)
{
	unsigned position = 16 * arm64_bits(word, 21, 2);
	int64_t part = (int64_t)((uint64_t)arm64_bits(word, 5, 16) << position);

	if (!arm64_bit(word, 29))
		return finish(out, word, immediate(arm64_bit(word, 30) ? part : ~part));

	struct operand kept = compute(out, OP_AND, arm64_read(word, ARM64_RD),
				      immediate((int64_t) ~(ones(16) << position)));
	return arm64_bit(word, 30) && finish(out, word, compute(out, OP_OR, kept, immediate(part)));
}

/* ADR and ADRP.  The latter's pages have 4 KiB, whatever the kernel's have. */
static bool relative_address(struct instruction *out, uint32_t word)
{
	uint64_t distance = (uint64_t)arm64_signed_bits(word, 5, 19) << 2 | arm64_bits(word, 29, 2);
	addr_t address = arm64_bit(word, 31) ? ((out->address >> 12) + distance) << 12
					     : out->address + distance;

	emit_unary(out, OP_MOVE, arm64_slot(word, ARM64_RD), immediate((int64_t)address), 8);
	return true;
}

static struct operand signed_field(struct instruction *out, struct operand value, unsigned low,
				   unsigned count)
{
	unsigned end = low + count;

	if (end == 8 || end == 16 || end == 32 || end == 64)
		return shift(out, OP_SAR, value, immediate(low), end / 8);
	value = shift(out, OP_SHL, value, immediate(64 - end), 8);
	return shift(out, OP_SAR, value, immediate(64 - count), 8);
}

/* Takes `count` bits from `from` up, and puts them at `to`.  Constant shifts are among these. */
static bool bit_field(struct instruction *out, uint32_t word)
{
	enum {
		SIGNED,
		INSERT,
		UNSIGNED
	};
	unsigned size = size_of(word), width = 8 * size, kind = arm64_bits(word, 29, 2);
	unsigned rotation = arm64_bits(word, 16, 6), last = arm64_bits(word, 10, 6);
	unsigned from = last >= rotation ? rotation : 0, count = last + 1 - from;
	unsigned to = last >= rotation ? 0 : width - rotation;
	struct operand value = arm64_read(word, ARM64_RN);

	if (kind > UNSIGNED || rotation >= width || last >= width)
		return false;
	if (kind == SIGNED) {
		value = signed_field(out, value, from, count);
	} else {
		if (from)
			value = shift(out, OP_SHR, value, immediate(from), size);
		if (from + to + count < width)
			value = low_bits(out, value, count);
	}
	value = shift(out, OP_SHL, value, immediate(to), size);
	if (kind == INSERT)
		value = compute(out, OP_OR,
				compute(out, OP_AND, arm64_read(word, ARM64_RD),
					immediate((int64_t) ~(ones(count) << to))),
				value);
	return finish(out, word, value);
}

static bool extract(struct instruction *out, uint32_t word)
{
	return finish(out, word,
		      funnel(out, arm64_read(word, ARM64_RN), arm64_read(word, ARM64_RM),
			     arm64_bits(word, 10, 6) % (8 * size_of(word)), size_of(word)));
}

static bool shift_by_register(struct instruction *out, uint32_t word)
{
	unsigned kind = arm64_bits(word, 10, 2), size = size_of(word);
	struct operand count = emit_binary(out, OP_AND, ARM64_FIRST, arm64_read(word, ARM64_RM),
					   immediate(8 * size - 1));

	return kind != 3 &&
	       finish(out, word,
		      shift(out, OP_SHL + kind, arm64_read(word, ARM64_RN), count, size));
}

/* CSEL, and those that add one to the second operand, invert it, or both. */
static bool select_register(struct instruction *out, uint32_t word)
{
	struct operand other = arm64_read(word, ARM64_RM);

	if (arm64_bit(word, 30))
		other = emit_binary(out, OP_XOR, ARM64_SECOND, other, immediate(-1));
	return finish(out, word,
		      emit_select(out, arm64_condition(arm64_bits(word, 12, 4)), ARM64_RESULT,
				  arm64_read(word, ARM64_RN),
				  operand_plus(other, arm64_bit(word, 10))));
}

static bool compare_conditionally(struct instruction *out, uint32_t word)
{
	bool negative = arm64_bit(word, 3), zero = arm64_bit(word, 2), carry = arm64_bit(word, 1);
	bool less = negative != arm64_bit(word, 0);
	int outcomes = zero << IF_EQUAL | !carry << IF_BELOW | (carry && !zero) << IF_ABOVE |
		       less << IF_LESS | (!less && !zero) << IF_GREATER | negative << IF_NEGATIVE;
	struct operand skipped = emit_select(out, arm64_condition(arm64_bits(word, 12, 4)),
					     ARM64_FIRST, immediate(0), immediate(1));

	compare(out, word, arm64_read(word, ARM64_RN),
		arm64_bit(word, 11) ? immediate(arm64_bits(word, ARM64_RM, 5))
				    : arm64_read(word, ARM64_RM));
	emit_effect(out, OP_SET_FLAGS, immediate(outcomes), skipped, 8);
	return true;
}

/* MADD and MSUB, also of 32-bit factors. */
static bool multiply(struct instruction *out, uint32_t word)
{
	struct operand a = arm64_read(word, ARM64_RN), b = arm64_read(word, ARM64_RM);
	enum op_kind widen = arm64_bit(word, 23) ? OP_MOVE : OP_SIGN_EXTEND;

	if (arm64_bit(word, 21)) {
		a = emit_unary(out, widen, ARM64_FIRST, a, 4);
		b = emit_unary(out, widen, ARM64_SECOND, b, 4);
	}
	return finish(out, word,
		      compute(out, arm64_bit(word, 15) ? OP_SUB : OP_ADD,
			      arm64_read(word, ARM64_RA), compute(out, OP_MUL, a, b)));
}

static bool multiply_high(struct instruction *out, uint32_t word)
{
	return finish(out, word,
		      compute(out, arm64_bit(word, 23) ? OP_MUL_HIGH : OP_MUL_HIGH_SIGNED,
			      arm64_read(word, ARM64_RN), arm64_read(word, ARM64_RM)));
}

static bool divide(struct instruction *out, uint32_t word)
{
	bool is_signed = arm64_bit(word, 10);
	enum op_kind widen = is_signed ? OP_SIGN_EXTEND : OP_MOVE;
	struct operand a =
		emit_unary(out, widen, ARM64_FIRST, arm64_read(word, ARM64_RN), size_of(word));
	struct operand b =
		emit_unary(out, widen, ARM64_SECOND, arm64_read(word, ARM64_RM), size_of(word));

	return finish(out, word, compute(out, is_signed ? OP_DIVIDE_SIGNED : OP_DIVIDE, a, b));
}

/* CLZ and RBIT, which together count trailing zeros. */
static bool scan_bits(struct instruction *out, uint32_t word)
{
	int64_t spare = 64 - 8 * (int64_t)size_of(word);
	struct operand value =
		emit_unary(out, OP_MOVE, ARM64_FIRST, arm64_read(word, ARM64_RN), size_of(word));

	if (arm64_bit(word, 12))
		value = operand_plus(compute(out, OP_LEADING_ZEROS, value, immediate(0)), -spare);
	else
		value = compute(out, OP_SHR, compute(out, OP_REVERSE_BITS, value, immediate(0)),
				immediate(spare));
	return finish(out, word, value);
}

const struct arm64_encoding arm64_integer[] = {
	{ 0x1f000000, 0x10000000, relative_address },
	{ 0x1f800000, 0x11000000, add_immediate },
	{ 0x1f800000, 0x12000000, logic_immediate },
	{ 0x1f800000, 0x12800000, move_wide },
	{ 0x1f800000, 0x13000000, bit_field },
	{ 0x7fa00000, 0x13800000, extract },
	{ 0x1f000000, 0x0a000000, logic_shifted },
	{ 0x1f200000, 0x0b000000, add_shifted },
	{ 0x1fe00000, 0x0b200000, add_extended },
	{ 0x3fe00410, 0x3a400000, compare_conditionally },
	{ 0x3fe00800, 0x1a800000, select_register },
	{ 0x7fe0f000, 0x1ac02000, shift_by_register },
	{ 0x7fe00000, 0x1b000000, multiply },
	{ 0xff600000, 0x9b200000, multiply },
	{ 0xff608000, 0x9b400000, multiply_high },
	{ 0x7fe0f800, 0x1ac00800, divide },
	{ 0x7fffec00, 0x5ac00000, scan_bits },
	{ 0 },
};
