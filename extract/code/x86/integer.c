/* integer.c - x86-64's arithmetic, logic and comparisons. */
#include "base/alloc.h"
#include "extract/code/x86/lift.h"

/* capstone gives the immediates of narrow instructions unsigned. */
static struct operand read_source(struct instruction *out, const cs_x86_op *operand, unsigned size)
{
	if (operand->type != X86_OP_IMM || !size || size >= 8)
		return x86_read(out, operand, X86_SECOND);

	unsigned spare = 64 - 8 * size;
	return immediate((int64_t)((uint64_t)operand->imm << spare) >> spare);
}

static void lift_arithmetic(struct instruction *out, enum op_kind kind, const cs_x86_op *to,
			    struct operand b)
{
	struct operand a = x86_read(out, to, X86_FIRST);
	struct operand result = emit_binary(out, kind, X86_RESULT, a, b);

	if (kind == OP_SUB)
		emit_effect(out, OP_COMPARE, a, b, to->size);
	else if (kind == OP_ADD) /* as a signed overflow is not told apart, assume none */
		emit_effect(out, OP_COMPARE_SIGNED, result, immediate(0), to->size);
	else
		emit_effect(out, OP_COMPARE, result, immediate(0), to->size);
	x86_write(out, to, result);
}

/* The count is the last operand, or else 1.  SHLX and its like have their source before that. */
static void lift_shift(struct instruction *out, enum op_kind kind, const cs_x86_op *operands,
		       unsigned operand_count)
{
	const cs_x86_op *to = &operands[0], *from = &operands[operand_count == 3];
	const cs_x86_op *by = &operands[operand_count - 1];
	struct operand count = by == to ? immediate(1) : x86_read(out, by, X86_SECOND);
	struct operand value = x86_read(out, from, X86_FIRST);

	count = emit_binary(out, OP_AND, X86_SECOND, count, immediate(to->size == 8 ? 63 : 31));
	if (kind != OP_SHL)
		value = emit_unary(out, kind == OP_SAR ? OP_SIGN_EXTEND : OP_MOVE, X86_FIRST, value,
				   to->size);
	value = emit_binary(out, kind, X86_RESULT, value, count);
	if (to == from && (by == to || by->type == X86_OP_IMM))
		emit_effect(out, OP_COMPARE_SIGNED, value, immediate(0), to->size);
	else
		emit_forget(out, SLOT_NONE);
	x86_write(out, to, value);
}

static void rotate_left(struct instruction *out, const cs_x86_op *to, int64_t bits)
{
	int64_t width = INT64_C(8) * to->size;
	struct operand value = x86_read(out, to, X86_FIRST);

	bits &= width - 1;
	value = emit_unary(out, OP_MOVE, X86_FIRST, value, to->size);
	emit_binary(out, OP_SHL, X86_RESULT, value, immediate(bits));
	emit_binary(out, OP_SHR, X86_SECOND, value, immediate(width - bits));
	x86_write(out, to,
		  emit_binary(out, OP_OR, X86_RESULT, in_slot(X86_RESULT), in_slot(X86_SECOND)));
	emit_forget(out, SLOT_NONE);
}

/* rdx:rax = a * b, which is how compilers divide by a constant. */
static void multiply_wide(struct instruction *out, struct operand a, struct operand b,
			  unsigned size, bool is_signed)
{
	struct operand product = emit_binary(out, OP_MUL, X86_RESULT, a, b);

	emit_unary(out, OP_MOVE, X86_RAX, product, size);
	if (size == 4)
		emit_binary(out, OP_SHR, X86_RDX, product, immediate(32));
	else
		emit_binary(out, is_signed ? OP_MUL_HIGH_SIGNED : OP_MUL_HIGH, X86_RDX, a, b);
}

/* Compilers make rdx a mere extension of rax.  With any other, the results are unknown. */
static void divide(struct instruction *out, struct operand a, struct operand b, unsigned size,
		   bool is_signed)
{
	struct operand high =
		is_signed ? emit_binary(out, OP_SAR, X86_RESULT, a, immediate(63)) : immediate(0);

	emit_effect(out, OP_COMPARE_SIGNED, in_slot(X86_RDX), high, size);
	a = emit_select(out, IF_EQUAL, X86_FIRST, a, emit_forget(out, X86_RESULT));

	struct operand quotient =
		emit_binary(out, is_signed ? OP_DIVIDE_SIGNED : OP_DIVIDE, X86_RESULT, a, b);
	emit_unary(out, OP_MOVE, X86_RAX, quotient, size);
	b = emit_binary(out, OP_MUL, X86_SECOND, quotient, b);
	emit_unary(out, OP_MOVE, X86_RDX, emit_binary(out, OP_SUB, X86_RESULT, a, b), size);
}

/* MUL, IMUL, DIV and IDIV with one operand; the other is rax. */
static bool lift_with_rax(struct instruction *out, unsigned id, const cs_x86_op *operand)
{
	bool is_signed = id == X86_INS_IMUL || id == X86_INS_IDIV;
	enum op_kind widen = is_signed ? OP_SIGN_EXTEND : OP_MOVE;
	unsigned size = operand->size;

	if (size < 4)
		return false;

	struct operand b =
		emit_unary(out, widen, X86_SECOND, x86_read(out, operand, X86_SECOND), size);
	struct operand a = emit_unary(out, widen, X86_FIRST, in_slot(X86_RAX), size);

	if (id == X86_INS_DIV || id == X86_INS_IDIV)
		divide(out, a, b, size, is_signed);
	else
		multiply_wide(out, a, b, size, is_signed);
	emit_forget(out, SLOT_NONE);
	return true;
}

/* For a source of zero, BSF and BSR leave a result that no program may use. */
static void lift_bit_count(struct instruction *out, unsigned id, const cs_x86_op *operands)
{
	unsigned size = operands[0].size;
	struct operand a =
		emit_unary(out, OP_MOVE, X86_FIRST, x86_read(out, &operands[1], X86_FIRST), size);
	struct operand count = a;

	if (id == X86_INS_BSF || id == X86_INS_TZCNT) {
		/* The bits below the lowest one. */
		count = emit_binary(out, OP_XOR, X86_RESULT, a, immediate(-1));
		count = emit_binary(out, OP_AND, X86_RESULT, count, operand_plus(a, -1));
		count = emit_unary(out, OP_MOVE, X86_RESULT, count, size);
	}

	bool is_leading = id == X86_INS_BSR || id == X86_INS_LZCNT;
	count = emit_binary(out, is_leading ? OP_LEADING_ZEROS : OP_COUNT_ONES, X86_RESULT, count,
			    immediate(0));
	if (id == X86_INS_BSR)
		count = emit_binary(out, OP_SUB, X86_RESULT, immediate(63), count);
	if (id == X86_INS_LZCNT)
		count = operand_plus(count, 8 * (int64_t)size - 64);
	if (id == X86_INS_TZCNT || id == X86_INS_LZCNT)
		emit_forget(out, SLOT_NONE);
	else
		emit_effect(out, OP_COMPARE_SIGNED, a, immediate(0), 8);
	x86_write(out, operands, count);
}

/* As if no other thread had a say.  Narrow forms, which keep a part of rax, stay unknown. */
static bool lift_compare_exchange(struct instruction *out, const cs_x86_op *operands)
{
	unsigned size = operands[0].size;

	if (size < 4 || operands[0].type != X86_OP_MEM)
		return false;

	struct operand found = x86_read(out, &operands[0], X86_FIRST);
	struct operand wanted = x86_read(out, &operands[1], X86_SECOND);

	emit_effect(out, OP_COMPARE, in_slot(X86_RAX), found, size);
	x86_write(out, operands, emit_select(out, IF_EQUAL, X86_RESULT, wanted, found));
	emit_select(out, IF_EQUAL, X86_RAX, in_slot(X86_RAX), found);
	return true;
}

/* ADC and SBB. */
static void lift_with_carry(struct instruction *out, enum op_kind kind, const cs_x86_op *operands)
{
	struct operand b = read_source(out, &operands[1], operands[0].size);
	struct operand a = x86_read(out, &operands[0], X86_FIRST);

	a = emit_binary(out, kind, X86_FIRST, a, b);
	b = emit_select(out, IF_BELOW, X86_RESULT, immediate(1), immediate(0));
	x86_write(out, operands, emit_binary(out, kind, X86_RESULT, a, b));
	emit_forget(out, SLOT_NONE);
}

static bool lift_binary(struct instruction *out, unsigned id, const cs_x86_op *operands,
			unsigned count)
{
	static const struct {
		unsigned id;
		enum op_kind kind;
	} kinds[] = {
		{ X86_INS_ADD, OP_ADD },  { X86_INS_SUB, OP_SUB },  { X86_INS_AND, OP_AND },
		{ X86_INS_OR, OP_OR },    { X86_INS_XOR, OP_XOR },  { X86_INS_SHL, OP_SHL },
		{ X86_INS_SAL, OP_SHL },  { X86_INS_SHLX, OP_SHL }, { X86_INS_SHR, OP_SHR },
		{ X86_INS_SHRX, OP_SHR }, { X86_INS_SAR, OP_SAR },  { X86_INS_SARX, OP_SAR },
	};

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (kinds[i].id != id)
			continue;
		if (kinds[i].kind >= OP_SHL)
			lift_shift(out, kinds[i].kind, operands, count);
		else
			lift_arithmetic(out, kinds[i].kind, operands,
					read_source(out, &operands[1], operands[0].size));
		return true;
	}
	return false;
}

static void lift_test(struct instruction *out, unsigned id, const cs_x86_op *operands)
{
	unsigned size = operands[0].size;
	struct operand a = x86_read(out, &operands[0], X86_FIRST);
	struct operand b = read_source(out, &operands[1], size);

	if (id == X86_INS_CMP) {
		emit_effect(out, OP_COMPARE, a, b, size);
	} else if (id == X86_INS_TEST) {
		emit_effect(out, OP_COMPARE, emit_binary(out, OP_AND, X86_RESULT, a, b),
			    immediate(0), size);
	} else if (operands[0].type == X86_OP_MEM && operands[1].type == X86_OP_REG) {
		emit_forget(out, SLOT_NONE);
	} else {
		b = emit_binary(out, OP_AND, X86_SECOND, b, immediate(8 * size - 1));
		a = emit_binary(out, OP_SHR, X86_RESULT, a, b);
		a = emit_binary(out, OP_AND, X86_RESULT, a, immediate(1));
		emit_effect(out, OP_COMPARE, immediate(0), a, size); /* "below" if the bit is set */
	}
}

bool x86_lift_integer(struct instruction *out, unsigned id, const cs_x86_op *operands,
		      unsigned count)
{
	const cs_x86_op *to = &operands[0];
	struct operand a, b;

	switch (id) {
	case X86_INS_CMP:
	case X86_INS_TEST:
	case X86_INS_BT:
		lift_test(out, id, operands);
		return true;
	case X86_INS_INC:
	case X86_INS_DEC:
		lift_arithmetic(out, OP_ADD, to, immediate(id == X86_INS_INC ? 1 : -1));
		return true;
	case X86_INS_NOT:
		a = x86_read(out, to, X86_FIRST);
		x86_write(out, to, emit_binary(out, OP_XOR, X86_RESULT, a, immediate(-1)));
		return true;
	case X86_INS_NEG:
		a = x86_read(out, to, X86_FIRST);
		emit_effect(out, OP_COMPARE, immediate(0), a, to->size);
		x86_write(out, to, emit_binary(out, OP_SUB, X86_RESULT, immediate(0), a));
		return true;
	case X86_INS_IMUL:
		if (count == 1)
			return lift_with_rax(out, id, to);
		a = x86_read(out, &operands[count - 2], X86_FIRST);
		b = read_source(out, &operands[count - 1], to->size);
		x86_write(out, to, emit_binary(out, OP_MUL, X86_RESULT, a, b));
		emit_forget(out, SLOT_NONE);
		return true;
	case X86_INS_CMPXCHG:
		return lift_compare_exchange(out, operands);
	case X86_INS_MUL:
	case X86_INS_DIV:
	case X86_INS_IDIV:
		return lift_with_rax(out, id, to);
	case X86_INS_BSF:
	case X86_INS_BSR:
	case X86_INS_TZCNT:
	case X86_INS_LZCNT:
	case X86_INS_POPCNT:
		lift_bit_count(out, id, operands);
		return true;
	case X86_INS_ADC:
	case X86_INS_SBB:
		lift_with_carry(out, id == X86_INS_ADC ? OP_ADD : OP_SUB, operands);
		return true;
	case X86_INS_ROL:
	case X86_INS_ROR:
		if (count != 2 || operands[1].type != X86_OP_IMM)
			return false;
		rotate_left(out, to, id == X86_INS_ROL ? operands[1].imm : -operands[1].imm);
		return true;
	default:
		return lift_binary(out, id, operands, count);
	}
}
