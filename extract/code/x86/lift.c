/* lift.c - the x86-64 instructions that compilers use in small accessors. */
#include "base/alloc.h"
#include "extract/code/x86/operand.h"

#define CONDITION(suffix, condition)                                                    \
	{                                                                               \
		X86_INS_J##suffix, X86_INS_SET##suffix, X86_INS_CMOV##suffix, condition \
	}

static const struct {
	unsigned jump, set, move;
	enum condition condition;
} conditionals[] = {
	CONDITION(E, IF_EQUAL),        CONDITION(NE, IF_NOT_EQUAL), CONDITION(B, IF_BELOW),
	CONDITION(AE, IF_NOT_BELOW),   CONDITION(A, IF_ABOVE),      CONDITION(BE, IF_NOT_ABOVE),
	CONDITION(L, IF_LESS),         CONDITION(GE, IF_NOT_LESS),  CONDITION(G, IF_GREATER),
	CONDITION(LE, IF_NOT_GREATER), CONDITION(S, IF_NEGATIVE),   CONDITION(NS, IF_NOT_NEGATIVE),
};

static struct operand choose(struct instruction *out, enum condition condition, struct operand a,
			     struct operand b)
{
	return emit_select(out, condition, X86_RESULT, a, b);
}

static bool lift_conditional(struct instruction *out, unsigned id, const cs_x86_op *operands)
{
	for (size_t i = 0; i < ARRAY_SIZE(conditionals); i++) {
		enum condition condition = conditionals[i].condition;

		if (id == conditionals[i].jump) {
			emit_control(out, OP_JUMP, condition, immediate(operands[0].imm));
		} else if (id == conditionals[i].set) {
			x86_write(out, operands,
				  choose(out, condition, immediate(1), immediate(0)));
		} else if (id == conditionals[i].move) {
			struct operand moved = x86_read(out, &operands[1], X86_SECOND);
			struct operand kept = x86_read(out, &operands[0], X86_FIRST);

			x86_write(out, operands, choose(out, condition, moved, kept));
		} else {
			continue;
		}
		return true;
	}
	return false;
}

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

static void lift_shift(struct instruction *out, enum op_kind kind, const cs_x86_op *to,
		       const cs_x86_op *from, const cs_x86_op *by)
{
	struct operand count = by ? x86_read(out, by, X86_SECOND) : immediate(1);
	struct operand value = x86_read(out, from, X86_FIRST);

	count = emit_binary(out, OP_AND, X86_SECOND, count, immediate(to->size == 8 ? 63 : 31));
	if (kind != OP_SHL)
		value = emit_unary(out, kind == OP_SAR ? OP_SIGN_EXTEND : OP_MOVE, X86_FIRST, value,
				   to->size);
	value = emit_binary(out, kind, X86_RESULT, value, count);
	if (to == from && (!by || by->type == X86_OP_IMM))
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

/* rdx:rax = rax * factor, which is how compilers divide by a constant. */
static bool lift_widening_multiply(struct instruction *out, const cs_x86_op *factor, bool is_signed)
{
	enum op_kind widen = is_signed ? OP_SIGN_EXTEND : OP_MOVE;
	unsigned size = factor->size;

	if (size < 4)
		return false;

	struct operand b =
		emit_unary(out, widen, X86_SECOND, x86_read(out, factor, X86_SECOND), size);
	struct operand a = emit_unary(out, widen, X86_FIRST, in_slot(X86_RAX), size);
	struct operand product = emit_binary(out, OP_MUL, X86_RESULT, a, b);

	emit_unary(out, OP_MOVE, X86_RAX, product, size);
	if (size == 4)
		emit_binary(out, OP_SHR, X86_RDX, product, immediate(32));
	else
		emit_binary(out, is_signed ? OP_MUL_HIGH_SIGNED : OP_MUL_HIGH, X86_RDX, a, b);
	emit_forget(out, SLOT_NONE);
	return true;
}

/* Compilers make rdx a mere extension of rax.  With any other, the results are unknown. */
static bool lift_division(struct instruction *out, const cs_x86_op *divisor, bool is_signed)
{
	enum op_kind widen = is_signed ? OP_SIGN_EXTEND : OP_MOVE;
	unsigned size = divisor->size;

	if (size < 4)
		return false;

	struct operand b =
		emit_unary(out, widen, X86_SECOND, x86_read(out, divisor, X86_SECOND), size);
	struct operand a = emit_unary(out, widen, X86_FIRST, in_slot(X86_RAX), size);
	struct operand high =
		is_signed ? emit_binary(out, OP_SAR, X86_RESULT, a, immediate(63)) : immediate(0);

	emit_effect(out, OP_COMPARE_SIGNED, in_slot(X86_RDX), high, size);
	a = emit_select(out, IF_EQUAL, X86_FIRST, a, emit_forget(out, X86_RESULT));

	struct operand quotient =
		emit_binary(out, is_signed ? OP_DIVIDE_SIGNED : OP_DIVIDE, X86_RESULT, a, b);
	emit_unary(out, OP_MOVE, X86_RAX, quotient, size);
	b = emit_binary(out, OP_MUL, X86_SECOND, quotient, b);
	emit_unary(out, OP_MOVE, X86_RDX, emit_binary(out, OP_SUB, X86_RESULT, a, b), size);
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
	x86_write(out, operands, choose(out, IF_EQUAL, wanted, found));
	emit_select(out, IF_EQUAL, X86_RAX, in_slot(X86_RAX), found);
	return true;
}

/* ADC and SBB. */
static void lift_with_carry(struct instruction *out, enum op_kind kind, const cs_x86_op *operands)
{
	struct operand b = read_source(out, &operands[1], operands[0].size);
	struct operand a = x86_read(out, &operands[0], X86_FIRST);

	a = emit_binary(out, kind, X86_FIRST, a, b);
	b = choose(out, IF_BELOW, immediate(1), immediate(0));
	x86_write(out, operands, emit_binary(out, kind, X86_RESULT, a, b));
	emit_forget(out, SLOT_NONE);
}

static bool lift_binary(struct instruction *out, unsigned id, const cs_x86_op *operands)
{
	static const struct {
		unsigned id;
		enum op_kind kind;
	} kinds[] = { { X86_INS_ADD, OP_ADD },
		      { X86_INS_SUB, OP_SUB },
		      { X86_INS_AND, OP_AND },
		      { X86_INS_OR, OP_OR },
		      { X86_INS_XOR, OP_XOR } };

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (kinds[i].id == id) {
			lift_arithmetic(out, kinds[i].kind, operands,
					read_source(out, &operands[1], operands[0].size));
			return true;
		}
	}
	return false;
}

static bool lift_computation(struct instruction *out, unsigned id, const cs_x86_op *operands,
			     unsigned count)
{
	const cs_x86_op *to = &operands[0], *from = count > 1 ? &operands[1] : NULL;
	struct operand a, b;

	switch (id) {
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
		if (!from)
			return lift_widening_multiply(out, to, true);
		a = x86_read(out, &operands[count - 2], X86_FIRST);
		b = read_source(out, &operands[count - 1], to->size);
		x86_write(out, to, emit_binary(out, OP_MUL, X86_RESULT, a, b));
		emit_forget(out, SLOT_NONE);
		return true;
	case X86_INS_CMPXCHG:
		return lift_compare_exchange(out, operands);
	case X86_INS_MUL:
		return lift_widening_multiply(out, to, false);
	case X86_INS_DIV:
	case X86_INS_IDIV:
		return lift_division(out, to, id == X86_INS_IDIV);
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
	case X86_INS_SHL:
	case X86_INS_SAL:
		lift_shift(out, OP_SHL, to, to, from);
		return true;
	case X86_INS_SHR:
	case X86_INS_SAR:
		lift_shift(out, id == X86_INS_SHR ? OP_SHR : OP_SAR, to, to, from);
		return true;
	case X86_INS_SHLX:
		lift_shift(out, OP_SHL, to, &operands[1], &operands[2]);
		return true;
	case X86_INS_SHRX:
	case X86_INS_SARX:
		lift_shift(out, id == X86_INS_SHRX ? OP_SHR : OP_SAR, to, &operands[1],
			   &operands[2]);
		return true;
	case X86_INS_ROL:
	case X86_INS_ROR:
		if (!from || from->type != X86_OP_IMM)
			return false;
		rotate_left(out, to, id == X86_INS_ROL ? from->imm : -from->imm);
		return true;
	default:
		return lift_binary(out, id, operands);
	}
}

static bool lift_test(struct instruction *out, unsigned id, const cs_x86_op *operands)
{
	if (id != X86_INS_CMP && id != X86_INS_TEST && id != X86_INS_BT)
		return false;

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
	return true;
}

static struct operand pop(struct instruction *out)
{
	emit_unary(out, OP_LOAD, X86_RESULT, in_slot(X86_RSP), 8);
	emit_binary(out, OP_ADD, X86_RSP, in_slot(X86_RSP), immediate(8));
	return in_slot(X86_RESULT);
}

static bool lift_move(struct instruction *out, unsigned id, const cs_x86_op *operands)
{
	const cs_x86_op *to = &operands[0], *from = &operands[1];
	struct operand value;

	switch (id) {
	case X86_INS_MOV:
	case X86_INS_MOVABS:
		x86_write(out, to, x86_read(out, from, X86_SECOND));
		return true;
	case X86_INS_MOVZX:
	case X86_INS_MOVSX:
	case X86_INS_MOVSXD:
		value = x86_read(out, from, X86_SECOND);
		x86_write(out, to,
			  emit_unary(out, id == X86_INS_MOVZX ? OP_MOVE : OP_SIGN_EXTEND,
				     X86_RESULT, value, from->size));
		return true;
	case X86_INS_CDQE:
		emit_unary(out, OP_SIGN_EXTEND, X86_RAX, in_slot(X86_RAX), 4);
		return true;
	case X86_INS_CDQ:
	case X86_INS_CQO:
		value = emit_unary(out, OP_SIGN_EXTEND, X86_RESULT, in_slot(X86_RAX),
				   id == X86_INS_CDQ ? 4 : 8);
		value = emit_binary(out, OP_SAR, X86_RESULT, value, immediate(63));
		emit_unary(out, OP_MOVE, X86_RDX, value, id == X86_INS_CDQ ? 4 : 8);
		return true;
	case X86_INS_LEA:
		x86_write(out, to, x86_address(out, from));
		return true;
	case X86_INS_XCHG:
		value = emit_unary(out, OP_MOVE, X86_FIRST, x86_read(out, to, X86_FIRST), 8);
		x86_write(out, to, x86_read(out, from, X86_SECOND));
		x86_write(out, from, value);
		return true;
	case X86_INS_PUSH:
		value = x86_read(out, to, X86_FIRST);
		emit_effect(out, OP_STORE, operand_plus(in_slot(X86_RSP), -8), value, 8);
		emit_binary(out, OP_SUB, X86_RSP, in_slot(X86_RSP), immediate(8));
		return true;
	case X86_INS_POP:
		x86_write(out, to, pop(out));
		return true;
	case X86_INS_LEAVE:
		emit_unary(out, OP_MOVE, X86_RSP, in_slot(X86_RBP), 8);
		emit_unary(out, OP_MOVE, X86_RBP, pop(out), 8);
		return true;
	default:
		return false;
	}
}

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

/* Compilers copy and clear pairs of pointers through vector registers. */
static bool lift_vector(struct instruction *out, unsigned id, const cs_x86_op *operands,
			unsigned count)
{
	const cs_x86_op *to = &operands[0], *from = &operands[1];

	if (count != 2 || (!is_vector(to) && !is_vector(from)))
		return false;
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
	case X86_INS_PXOR:
	case X86_INS_XORPS:
		for (unsigned half = 0; half < 2; half++) {
			struct operand a = x86_read_half(out, to, half, X86_FIRST);
			struct operand b = x86_read_half(out, from, half, X86_SECOND);

			x86_write_half(out, to, half, emit_binary(out, OP_XOR, X86_RESULT, a, b));
		}
		return true;
	default:
		return false;
	}
}

static bool lift_control(struct instruction *out, unsigned id, const cs_x86_op *operands)
{
	switch (id) {
	case X86_INS_NOP:
	case X86_INS_ENDBR64:
	case X86_INS_PAUSE:
		return true;
	case X86_INS_JMP:
	case X86_INS_CALL:
		emit_control(out, id == X86_INS_JMP ? OP_JUMP : OP_CALL, IF_ALWAYS,
			     x86_read(out, operands, X86_FIRST));
		return true;
	case X86_INS_RET:
		emit_control(out, OP_RETURN, IF_ALWAYS, pop(out));
		return true;
	case X86_INS_UD2:
	case X86_INS_INT3:
	case X86_INS_HLT:
		emit_control(out, OP_TRAP, IF_ALWAYS, immediate(0));
		return true;
	default:
		return lift_conditional(out, id, operands);
	}
}

/* REP STOS, with which compilers clear a large struct.  The ABI has it go upwards. */
static bool lift_fill(struct instruction *out, const cs_insn *insn)
{
	const cs_x86 *x86 = &insn->detail->x86;
	uint8_t size = x86->operands[0].size;

	if (x86->prefix[0] != X86_PREFIX_REP ||
	    (insn->id != X86_INS_STOSB && insn->id != X86_INS_STOSD && insn->id != X86_INS_STOSQ))
		return false;
	emit(out,
	     (struct op){ OP_FILL, size, IF_ALWAYS, X86_RCX, in_slot(X86_RDI), in_slot(X86_RAX) });
	emit_binary(out, OP_ADD, X86_RDI, in_slot(X86_RDI),
		    emit_binary(out, OP_MUL, X86_RESULT, in_slot(X86_RCX), immediate(size)));
	emit_unary(out, OP_MOVE, X86_RCX, immediate(0), 8);
	return true;
}

/* capstone leaves some writes out of its lists, so the first operand counts as written too. */
static void lift_unknown(csh capstone, const cs_insn *insn, struct instruction *out)
{
	const cs_x86 *x86 = &insn->detail->x86;
	cs_regs read, written;
	uint8_t read_count, written_count;

	emit_forget(out, SLOT_NONE);
	if (cs_regs_access(capstone, insn, read, &read_count, written, &written_count) !=
		    CS_ERR_OK ||
	    written_count > 6 || cs_insn_group(capstone, insn, CS_GRP_RET) ||
	    cs_insn_group(capstone, insn, CS_GRP_CALL)) {
		emit_control(out, OP_TRAP, IF_ALWAYS, immediate(0));
		return;
	}
	if (x86->op_count) {
		cs_x86_op first = x86->operands[0];

		if (x86->prefix[0] == X86_PREFIX_REP || x86->prefix[0] == X86_PREFIX_REPNE)
			first.size = 0;
		x86_spoil(out, &first);
	}
	for (unsigned i = 0; i < written_count; i++)
		x86_spoil_register(out, written[i]);
	if (insn->id == X86_INS_CMPXCHG || insn->id == X86_INS_SYSCALL)
		emit_forget(out, X86_RAX);
	if (insn->id == X86_INS_XADD)
		x86_spoil(out, &x86->operands[1]);
	if (x86->op_count == 1 && x86->operands[0].type == X86_OP_IMM &&
	    cs_insn_group(capstone, insn, CS_GRP_BRANCH_RELATIVE))
		emit_control(out, OP_JUMP, IF_UNKNOWN, immediate(x86->operands[0].imm));
}

static void lift_x86(csh capstone, const cs_insn *insn, struct instruction *out)
{
	const cs_x86_op *operands = insn->detail->x86.operands;
	unsigned count = insn->detail->x86.op_count;

	if (!lift_move(out, insn->id, operands) && !lift_control(out, insn->id, operands) &&
	    !lift_test(out, insn->id, operands) && !lift_fill(out, insn) &&
	    !lift_computation(out, insn->id, operands, count) &&
	    !lift_vector(out, insn->id, operands, count))
		lift_unknown(capstone, insn, out);
}

const struct cpu_lifter x86_lifter = {
	.arch = CS_ARCH_X86,
	.mode = CS_MODE_64,
	.alignment = 1,
	.longest = 15,
	.call_sizes = { 5, 2, 3, 6, 4, 7, 8 },
	.lift = lift_x86,
};
