/* vector.c - the SSE2 that compilers use in plain code: to copy and clear pairs of pointers, and to
 * add up a few fields at once. */
#include "base/alloc.h"
#include "extract/code/x86/lift.h"

/* A register has four lanes of 32 bits, and is kept as two halves. */
#define HIGH_LANE ((int64_t)0xffffffff00000000)

enum {
	LANE_BITS = 32,
	LANE_COUNT = 4,

	/* Copies of both operands' halves, the first operand's first; and two slots to work in. */
	COPIES = X86_FIRST,
	LOW = COPIES + 4,
	HIGH,

	/* A shuffle numbers the first operand's lanes from 0, and the second's from here. */
	SOURCE = LANE_COUNT,
	ZEROS = 2 * LANE_COUNT,
};

static bool is_vector(const cs_x86_op *operand)
{
	return operand->type == X86_OP_REG && (unsigned)(operand->reg - X86_REG_XMM0) < 32;
}

static bool is_wide(const cs_x86_op *operand)
{
	return is_vector(operand) || (operand->type == X86_OP_MEM && operand->size <= 16);
}

/* MOVQ and MOVD, and MOVSD to or from memory. */
static void lift_scalar_move(struct instruction *out, const cs_x86_op *to, const cs_x86_op *from)
{
	struct operand value = x86_read(out, from, X86_SECOND);

	if (!is_vector(to)) {
		x86_write(out, to, value);
		return;
	}
	x86_write_half(out, to, 0, emit_unary(out, OP_MOVE, X86_RESULT, value, from->size));
	x86_write_half(out, to, 1, immediate(0));
}

static void copy_halves(struct instruction *out, const cs_x86_op *operand, unsigned first_slot)
{
	for (unsigned half = 0; half < 2; half++)
		x86_read_half(out, operand, half, first_slot + half);
}

static struct operand half_with(unsigned lane)
{
	return lane < ZEROS ? in_slot(COPIES + lane / 2) : immediate(0);
}

static struct operand join_lanes(struct instruction *out, unsigned low, unsigned high)
{
	/* A half that stays whole may be a pointer, which the evaluator can follow through a move.
	 */
	if (low % 2 == 0 && high == low + 1)
		return half_with(low);
	if (low % 2)
		emit_binary(out, OP_SHR, LOW, half_with(low), immediate(LANE_BITS));
	else
		emit_unary(out, OP_MOVE, LOW, half_with(low), LANE_BITS / 8);
	if (high % 2)
		emit_binary(out, OP_AND, HIGH, half_with(high), immediate(HIGH_LANE));
	else
		emit_binary(out, OP_SHL, HIGH, half_with(high), immediate(LANE_BITS));
	return emit_binary(out, OP_OR, LOW, in_slot(LOW), in_slot(HIGH));
}

/* Which lane goes to `lane` of the result; -1 if the instruction is no shuffle. */
static int lane_for(unsigned id, int lane, uint8_t control)
{
	int chosen = control >> 2 * lane & 3;

	switch (id) {
	case X86_INS_PSHUFD:
		return SOURCE + chosen;
	case X86_INS_SHUFPS:
		return lane / 2 * SOURCE + chosen;
	case X86_INS_SHUFPD:
		return lane / 2 * SOURCE + (control >> lane / 2 & 1) * 2 + lane % 2;
	case X86_INS_PUNPCKLDQ:
		return lane % 2 * SOURCE + lane / 2;
	case X86_INS_PUNPCKHDQ:
		return lane % 2 * SOURCE + lane / 2 + 2;
	case X86_INS_PUNPCKHQDQ:
		return lane / 2 * SOURCE + lane % 2 + 2;
	case X86_INS_MOVHLPS:
		return lane < 2 ? SOURCE + lane + 2 : lane;
	case X86_INS_PSRLDQ: /* by bytes */
		if (control % 4)
			return -1;
		return lane + control / 4 < LANE_COUNT ? lane + control / 4 : ZEROS;
	default:
		return -1;
	}
}

static bool lift_shuffle(struct instruction *out, unsigned id, const cs_x86_op *operands,
			 unsigned count)
{
	uint8_t control =
		operands[count - 1].type == X86_OP_IMM ? (uint8_t)operands[count - 1].imm : 0;

	if (lane_for(id, 0, control) < 0)
		return false;
	copy_halves(out, &operands[0], COPIES);
	if (operands[1].type != X86_OP_IMM)
		copy_halves(out, &operands[1], COPIES + 2);
	for (int half = 0; half < 2; half++)
		x86_write_half(out, operands, half,
			       join_lanes(out, lane_for(id, 2 * half, control),
					  lane_for(id, 2 * half + 1, control)));
	return true;
}

/* ADD or SUB, with no carry from the low lane into the high one. */
static struct operand compute_lanes(struct instruction *out, enum op_kind kind, struct operand a,
				    struct operand b)
{
	struct operand high = emit_binary(out, OP_AND, HIGH, b, immediate(HIGH_LANE));
	struct operand low = emit_binary(out, kind, LOW, a, b);

	low = emit_unary(out, OP_MOVE, LOW, low, LANE_BITS / 8);
	high = emit_binary(out, kind, HIGH, a, high);
	high = emit_binary(out, OP_AND, HIGH, high, immediate(HIGH_LANE));
	return emit_binary(out, OP_OR, LOW, low, high);
}

static const struct computation {
	unsigned id;
	enum op_kind kind;
	bool is_by_lane;
} computations[] = {
	{ X86_INS_PXOR, OP_XOR, false },  { X86_INS_XORPS, OP_XOR, false },
	{ X86_INS_PAND, OP_AND, false },  { X86_INS_POR, OP_OR, false },
	{ X86_INS_PADDQ, OP_ADD, false }, { X86_INS_PSUBQ, OP_SUB, false },
	{ X86_INS_PADDD, OP_ADD, true },  { X86_INS_PSUBD, OP_SUB, true },
	{ X86_INS_PSLLQ, OP_SHL, false }, { X86_INS_PSRLQ, OP_SHR, false },
};

/* A shift is known only by a constant that leaves some bits. */
static bool lift_computation(struct instruction *out, const struct computation *computation,
			     const cs_x86_op *to, const cs_x86_op *from)
{
	bool is_shift = computation->kind == OP_SHL || computation->kind == OP_SHR;

	if (is_shift != (from->type == X86_OP_IMM) || (is_shift && (uint64_t)from->imm >= 64))
		return false;
	if (from->type == X86_OP_MEM)
		copy_halves(out, from, COPIES);
	for (unsigned half = 0; half < 2; half++) {
		struct operand a = in_slot(x86_slot(to->reg) + half);
		struct operand b = is_shift          ? immediate(from->imm)
				   : is_vector(from) ? in_slot(x86_slot(from->reg) + half)
						     : in_slot(COPIES + half);

		x86_write_half(out, to, half,
			       computation->is_by_lane
				       ? compute_lanes(out, computation->kind, a, b)
				       : emit_binary(out, computation->kind, LOW, a, b));
	}
	return true;
}

static bool lift_move(struct instruction *out, unsigned id, const cs_x86_op *operands)
{
	const cs_x86_op *to = &operands[0], *from = &operands[1];

	if (id == X86_INS_MOVQ || id == X86_INS_MOVD || id == X86_INS_VMOVQ ||
	    (id == X86_INS_MOVSD && is_vector(to) != is_vector(from))) {
		lift_scalar_move(out, to, from);
		return true;
	}
	if (!is_wide(to) || !is_wide(from))
		return false;

	switch (id) {
	case X86_INS_MOVUPS:
	case X86_INS_MOVAPS:
	case X86_INS_MOVDQU:
	case X86_INS_MOVDQA:
	case X86_INS_VMOVUPS:
	case X86_INS_VMOVAPS:
	case X86_INS_VMOVDQU:
	case X86_INS_VMOVDQA:
		for (unsigned half = 0; half < 2; half++)
			x86_write_half(out, to, half, x86_read_half(out, from, half, X86_SECOND));
		return true;
	case X86_INS_PUNPCKLQDQ:
	case X86_INS_MOVLHPS:
	case X86_INS_MOVHPS:
		x86_write_half(out, to, is_vector(to),
			       x86_read_half(out, from, !is_vector(to), X86_SECOND));
		return true;
	default:
		return false;
	}
}

bool x86_lift_vector(struct instruction *out, unsigned id, const cs_x86_op *operands,
		     unsigned count)
{
	if (count < 2 || (!is_vector(&operands[0]) && !is_vector(&operands[1])))
		return false;
	if (count == 2 && lift_move(out, id, operands))
		return true;
	for (size_t i = 0; i < ARRAY_SIZE(computations); i++)
		if (computations[i].id == id)
			return lift_computation(out, &computations[i], &operands[0], &operands[1]);
	return lift_shuffle(out, id, operands, count);
}
