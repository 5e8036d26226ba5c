/* memory.c - loads and stores, and the vector moves that compilers copy pointers with. */
#include "extract/code/arm64/lift.h"

/* How one register travels. */
struct transfer {
	unsigned size;
	bool loads, is_vector;
	unsigned signed_size; /* to which a load is sign-extended; 0 if it is not */
};

static void transfer_vector(struct instruction *out, const struct transfer *how, unsigned slot,
			    struct operand address)
{
	for (unsigned half = 0; half < 2; half++, address = operand_plus(address, 8)) {
		unsigned size = how->size == 16 ? 8 : half ? 0 : how->size;

		if (how->loads && size)
			emit_unary(out, OP_LOAD, slot + half, address, size);
		else if (how->loads)
			emit_unary(out, OP_MOVE, slot + half, immediate(0), 8);
		else if (size)
			emit_effect(out, OP_STORE, address, in_slot(slot + half), size);
	}
}

static void transfer(struct instruction *out, const struct transfer *how, uint32_t word,
		     enum arm64_field field, struct operand address)
{
	unsigned slot = arm64_slot(word, field);

	if (how->is_vector) {
		transfer_vector(out, how, arm64_vector(word, field), address);
	} else if (!how->loads) {
		emit_effect(out, OP_STORE, address, arm64_read(word, field), how->size);
	} else {
		emit_unary(out, OP_LOAD, slot, address, how->size);
		if (how->signed_size) {
			emit_unary(out, OP_SIGN_EXTEND, slot, in_slot(slot), how->size);
			emit_unary(out, OP_MOVE, slot, in_slot(slot), how->signed_size);
		}
	}
}

enum indexing {
	POST_INDEX = 1,
	PRE_INDEX = 3,
};

/* The address is kept apart, since a load may replace its own base. */
static struct operand indexed(struct instruction *out, uint32_t word, unsigned indexing,
			      int64_t offset)
{
	struct operand base = arm64_read_or_sp(word, ARM64_RN);
	struct operand address = emit_unary(out, OP_MOVE, ARM64_ADDRESS, base, 8);

	if (indexing == POST_INDEX || indexing == PRE_INDEX)
		emit_binary(out, OP_ADD, base.slot, base, immediate(offset));
	return operand_plus(address, indexing == POST_INDEX ? 0 : offset);
}

static bool single(struct instruction *out, uint32_t word)
{
	unsigned scale = arm64_bits(word, 30, 2), operation = arm64_bits(word, 22, 2);
	struct transfer how = { .is_vector = arm64_bit(word, 26), .loads = operation & 1 };
	struct operand address = arm64_read_or_sp(word, ARM64_RN);

	if (operation >= 2 && how.is_vector) {
		if (scale)
			return false;
		scale = 4;
	} else if (operation >= 2) {
		if (scale == 3) /* a prefetch */
			return operation == 2;
		how.loads = true;
		how.signed_size = operation == 2 ? 8 : 4;
	}
	how.size = 1u << scale;

	if (arm64_bit(word, 24))
		address = operand_plus(address, arm64_bits(word, 10, 12) << scale);
	else if (arm64_bit(word, 21))
		address = emit_binary(out, OP_ADD, ARM64_ADDRESS, address,
				      arm64_extended(out, word, arm64_bit(word, 12) ? scale : 0));
	else
		address =
			indexed(out, word, arm64_bits(word, 10, 2), arm64_signed_bits(word, 12, 9));
	transfer(out, &how, word, ARM64_RD, address);
	return true;
}

static bool pair(struct instruction *out, uint32_t word)
{
	unsigned width = arm64_bits(word, 30, 2);
	struct transfer how = { .is_vector = arm64_bit(word, 26), .loads = arm64_bit(word, 22) };

	how.size = 4u << (how.is_vector ? width : width / 2);
	how.signed_size = !how.is_vector && width == 1 ? 8 : 0;
	if (width == 3 || (how.signed_size && !how.loads))
		return false;

	struct operand address = indexed(out, word, arm64_bits(word, 23, 2),
					 arm64_signed_bits(word, 15, 7) * how.size);
	transfer(out, &how, word, ARM64_RD, address);
	transfer(out, &how, word, ARM64_RA, operand_plus(address, how.size));
	return true;
}

static bool literal(struct instruction *out, uint32_t word)
{
	unsigned width = arm64_bits(word, 30, 2);
	struct transfer how = { 4u << width, true, arm64_bit(word, 26), 0 };

	if (width == 3)
		return !how.is_vector;
	if (width == 2 && !how.is_vector)
		how = (struct transfer){ .size = 4, .loads = true, .signed_size = 8 };
	transfer(
		out, &how, word, ARM64_RD,
		operand_plus(immediate((int64_t)out->address), 4 * arm64_signed_bits(word, 5, 19)));
	return true;
}

static bool at_base(struct instruction *out, uint32_t word, bool loads)
{
	transfer(out, &(struct transfer){ .size = 1u << arm64_bits(word, 30, 2), .loads = loads },
		 word, ARM64_RD, arm64_read_or_sp(word, ARM64_RN));
	return true;
}

static bool ordered_load(struct instruction *out, uint32_t word)
{
	return at_base(out, word, true);
}

static bool ordered_store(struct instruction *out, uint32_t word)
{
	return at_base(out, word, false);
}

/* The atomics act as if no other thread had a say.  Of those that compute, only LDADD is known. */
static bool fetch_and_change(struct instruction *out, uint32_t word)
{
	unsigned size = 1u << arm64_bits(word, 30, 2);
	struct operand address = arm64_read_or_sp(word, ARM64_RN);
	struct operand found = emit_unary(out, OP_LOAD, ARM64_FIRST, address, size);
	struct operand changed =
		arm64_bits(word, 12, 4)
			? emit_forget(out, ARM64_SPARE)
			: emit_binary(out, OP_ADD, ARM64_SPARE, found, arm64_read(word, ARM64_RM));

	emit_effect(out, OP_STORE, address, changed, size);
	emit_unary(out, OP_MOVE, arm64_slot(word, ARM64_RD), found, 8);
	return true;
}

static bool store_exclusively(struct instruction *out, uint32_t word)
{
	at_base(out, word, false);
	emit_unary(out, OP_MOVE, arm64_slot(word, ARM64_RM), immediate(0), 8);
	return true;
}

/* It must leave the flags alone, so it chooses by a mask that is all ones if the two differ. */
static bool compare_and_swap(struct instruction *out, uint32_t word)
{
	unsigned size = 1u << arm64_bits(word, 30, 2);
	struct operand address = arm64_read_or_sp(word, ARM64_RN);
	struct operand wanted = arm64_read(word, ARM64_RD);
	struct operand found = emit_unary(out, OP_LOAD, ARM64_FIRST, address, size);
	struct operand mask =
		emit_binary(out, OP_XOR, ARM64_SECOND, found, arm64_read(word, ARM64_RM));

	mask = emit_unary(out, OP_MOVE, ARM64_SECOND, mask, size);
	mask = emit_binary(out, OP_OR, ARM64_SECOND, mask,
			   emit_binary(out, OP_SUB, ARM64_SPARE, immediate(0), mask));
	mask = emit_binary(out, OP_SAR, ARM64_SECOND, mask, immediate(63));

	struct operand value = emit_binary(out, OP_XOR, ARM64_SPARE, found, wanted);
	value = emit_binary(out, OP_AND, ARM64_SPARE, value, mask);
	value = emit_binary(out, OP_XOR, ARM64_SPARE, value, wanted);
	emit_effect(out, OP_STORE, address, value, size);
	emit_unary(out, OP_MOVE, arm64_slot(word, ARM64_RM), found, 8);
	return true;
}

const struct arm64_encoding arm64_memory[] = {
	{ 0x3b000000, 0x39000000, single }, /* scaled offset */
	{ 0x3b200000, 0x38000000, single }, /* unscaled, perhaps written back */
	{ 0x3b200c00, 0x38200800, single }, /* index register */
	{ 0x3a000000, 0x28000000, pair },
	{ 0x3b000000, 0x18000000, literal },
	{ 0x3f600000, 0x08400000, ordered_load },      /* ldar, ldxr */
	{ 0x3ffffc00, 0x38bfc000, ordered_load },      /* ldapr */
	{ 0x3fe00000, 0x08800000, ordered_store },     /* stlr */
	{ 0x3fe00000, 0x08000000, store_exclusively }, /* stxr */
	{ 0x3fa07c00, 0x08a07c00, compare_and_swap },  /* cas */
	{ 0x3f208c00, 0x38200000, fetch_and_change },  /* ldadd and its like */
	{ 0x3f20fc00, 0x38208000, fetch_and_change },  /* swp */
	{ 0 },
};

/* An instruction on 64 bits clears the high half. */
static bool set_vector(struct instruction *out, uint32_t word, struct operand low,
		       struct operand high)
{
	unsigned slot = arm64_vector(word, ARM64_RD);

	emit_unary(out, OP_MOVE, slot, low, 8);
	emit_unary(out, OP_MOVE, slot + 1, arm64_bit(word, 30) ? high : immediate(0), 8);
	return true;
}

static bool clear_vector(struct instruction *out, uint32_t word)
{
	return set_vector(out, word, immediate(0), immediate(0));
}

static bool copy_vector(struct instruction *out, uint32_t word)
{
	unsigned from = arm64_vector(word, ARM64_RN);

	return from == arm64_vector(word, ARM64_RM) &&
	       set_vector(out, word, in_slot(from), in_slot(from + 1));
}

static bool fill_vector(struct instruction *out, uint32_t word)
{
	return set_vector(out, word, arm64_read(word, ARM64_RN), arm64_read(word, ARM64_RN));
}

static bool move_scalar(struct instruction *out, uint32_t word)
{
	unsigned size = arm64_bit(word, 31) ? 8 : 4;

	if (arm64_bit(word, 16))
		return set_vector(
			out, word,
			emit_unary(out, OP_MOVE, ARM64_RESULT, arm64_read(word, ARM64_RN), size),
			immediate(0));
	emit_unary(out, OP_MOVE, arm64_slot(word, ARM64_RD), in_slot(arm64_vector(word, ARM64_RN)),
		   size);
	return true;
}

static bool insert_half(struct instruction *out, uint32_t word)
{
	emit_unary(out, OP_MOVE, arm64_vector(word, ARM64_RD) + arm64_bit(word, 20),
		   arm64_read(word, ARM64_RN), 8);
	return true;
}

static bool take_half(struct instruction *out, uint32_t word)
{
	emit_unary(out, OP_MOVE, arm64_slot(word, ARM64_RD),
		   in_slot(arm64_vector(word, ARM64_RN) + arm64_bit(word, 20)), 8);
	return true;
}

const struct arm64_encoding arm64_vectors[] = {
	{ 0xbfffffe0, 0x0f000400, clear_vector }, /* movi v.4s, 0 */
	{ 0x9fffffe0, 0x0f00e400, clear_vector }, /* movi v.2d, 0; movi v.16b, 0 */
	{ 0xbfe0fc00, 0x0ea01c00, copy_vector },  /* orr v, v, v */
	{ 0xfffffc00, 0x4e080c00, fill_vector },  /* dup v.2d, x */
	{ 0xfffefc00, 0x9e660000, move_scalar },  /* fmov between x and d */
	{ 0xfffefc00, 0x1e260000, move_scalar },  /* fmov between w and s */
	{ 0xffeffc00, 0x4e081c00, insert_half },  /* ins v.d[i], x */
	{ 0xffeffc00, 0x4e083c00, take_half },    /* umov x, v.d[i] */
	{ 0 },
};
