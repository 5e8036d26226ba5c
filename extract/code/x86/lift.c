/* lift.c - the x86-64 instructions that move values or change the flow of control, and what becomes
 * of one that is not known. */
#include "extract/code/x86/lift.h"
#include "base/alloc.h"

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

static bool lift_conditional(struct instruction *out, unsigned id, const cs_x86_op *operands)
{
	for (size_t i = 0; i < ARRAY_SIZE(conditionals); i++) {
		enum condition condition = conditionals[i].condition;

		if (id == conditionals[i].jump) {
			emit_control(out, OP_JUMP, condition, immediate(operands[0].imm));
		} else if (id == conditionals[i].set) {
			x86_write(out, operands,
				  emit_select(out, condition, X86_RESULT, immediate(1),
					      immediate(0)));
		} else if (id == conditionals[i].move) {
			struct operand moved = x86_read(out, &operands[1], X86_SECOND);
			struct operand kept = x86_read(out, &operands[0], X86_FIRST);

			x86_write(out, operands,
				  emit_select(out, condition, X86_RESULT, moved, kept));
		} else {
			continue;
		}
		return true;
	}
	return false;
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
	    !lift_fill(out, insn) && !x86_lift_integer(out, insn->id, operands, count) &&
	    !x86_lift_vector(out, insn->id, operands, count))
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
