/* operand.c - reading and writing the operands of an x86-64 instruction. */
#include "base/alloc.h"
#include "extract/code/x86/lift.h"

static const uint16_t register_names[][4] = {
	[X86_RAX] = { X86_REG_RAX, X86_REG_EAX, X86_REG_AX, X86_REG_AL },
	[X86_RDX] = { X86_REG_RDX, X86_REG_EDX, X86_REG_DX, X86_REG_DL },
	[X86_RCX] = { X86_REG_RCX, X86_REG_ECX, X86_REG_CX, X86_REG_CL },
	[X86_RBX] = { X86_REG_RBX, X86_REG_EBX, X86_REG_BX, X86_REG_BL },
	[X86_RSI] = { X86_REG_RSI, X86_REG_ESI, X86_REG_SI, X86_REG_SIL },
	[X86_RDI] = { X86_REG_RDI, X86_REG_EDI, X86_REG_DI, X86_REG_DIL },
	[X86_RBP] = { X86_REG_RBP, X86_REG_EBP, X86_REG_BP, X86_REG_BPL },
	[X86_RSP] = { X86_REG_RSP, X86_REG_ESP, X86_REG_SP, X86_REG_SPL },
};

/* Bits 8 to 15 of the first four. */
static const uint16_t high_bytes[] = { X86_REG_AH, X86_REG_DH, X86_REG_CH, X86_REG_BH };

/* Registers that capstone numbers in a row. */
static const struct {
	uint16_t first, count;
	uint8_t slot, stride;
} register_rows[] = {
	{ X86_REG_R8, 8, X86_R8, 1 },         { X86_REG_R8D, 8, X86_R8, 1 },
	{ X86_REG_R8W, 8, X86_R8, 1 },        { X86_REG_R8B, 8, X86_R8, 1 },
	{ X86_REG_XMM0, 32, SLOT_VECTOR, 2 }, { X86_REG_YMM0, 32, SLOT_VECTOR, 2 },
	{ X86_REG_ZMM0, 32, SLOT_VECTOR, 2 },
};

static unsigned high_byte_slot(unsigned reg)
{
	for (unsigned slot = 0; slot < ARRAY_SIZE(high_bytes); slot++)
		if (high_bytes[slot] == reg)
			return slot;
	return SLOT_NONE;
}

unsigned x86_slot(unsigned reg)
{
	for (unsigned slot = 0; slot < ARRAY_SIZE(register_names); slot++)
		for (size_t width = 0; width < ARRAY_SIZE(register_names[0]); width++)
			if (register_names[slot][width] == reg)
				return slot;
	for (size_t row = 0; row < ARRAY_SIZE(register_rows); row++) {
		unsigned index = reg - register_rows[row].first;

		if (index < register_rows[row].count)
			return register_rows[row].slot + index * register_rows[row].stride;
	}
	return high_byte_slot(reg);
}

static bool is_narrow(unsigned reg)
{
	unsigned slot = x86_slot(reg);

	return (slot < ARRAY_SIZE(register_names) && register_names[slot][1] == reg) ||
	       reg - X86_REG_R8D < 8;
}

struct operand x86_address(struct instruction *out, const cs_x86_op *operand)
{
	const x86_op_mem *memory = &operand->mem;
	unsigned index = x86_slot(memory->index);
	struct operand address = { (uint8_t)x86_slot(memory->base), memory->disp };

	if (memory->segment == X86_REG_GS || (index != SLOT_NONE && index >= SLOT_VECTOR))
		return emit_forget(out, X86_ADDRESS);
	if (memory->base == X86_REG_RIP || memory->base == X86_REG_EIP)
		address = operand_plus(address, (int64_t)out->next);
	if (index != SLOT_NONE)
		address = emit_binary(out, OP_ADD, X86_ADDRESS, address,
				      emit_binary(out, OP_MUL, X86_INDEX, in_slot(index),
						  immediate(memory->scale)));
	if (is_narrow(memory->base) || is_narrow(memory->index))
		address = emit_unary(out, OP_MOVE, X86_ADDRESS, address, 4);
	if (memory->segment == X86_REG_FS)
		address = emit_binary(out, OP_ADD, X86_ADDRESS, in_slot(SLOT_THREAD), address);
	return address;
}

struct operand x86_read(struct instruction *out, const cs_x86_op *operand, unsigned scratch)
{
	if (operand->type == X86_OP_IMM)
		return immediate(operand->imm);
	if (operand->type == X86_OP_MEM && operand->size && operand->size <= 8)
		return emit_unary(out, OP_LOAD, scratch, x86_address(out, operand), operand->size);
	if (operand->type != X86_OP_REG || x86_slot(operand->reg) == SLOT_NONE)
		return emit_forget(out, scratch);

	struct operand whole = in_slot(x86_slot(operand->reg));
	if (high_byte_slot(operand->reg) != SLOT_NONE)
		return emit_binary(out, OP_SHR, scratch, whole, immediate(8));
	return whole;
}

static void write_part(struct instruction *out, const cs_x86_op *operand, struct operand value)
{
	unsigned slot = x86_slot(operand->reg);
	int shift = high_byte_slot(operand->reg) == SLOT_NONE ? 0 : 8;
	int64_t part = ((INT64_C(1) << 8 * operand->size) - 1) << shift;

	value = emit_unary(out, OP_MOVE, X86_INDEX, value, operand->size);
	value = emit_binary(out, OP_SHL, X86_INDEX, value, immediate(shift));
	emit_binary(out, OP_AND, slot, in_slot(slot), immediate(~part));
	emit_binary(out, OP_OR, slot, in_slot(slot), value);
}

void x86_write(struct instruction *out, const cs_x86_op *operand, struct operand value)
{
	if (!operand->size || operand->size > 8)
		x86_spoil(out, operand);
	else if (operand->type == X86_OP_MEM)
		emit_effect(out, OP_STORE, x86_address(out, operand), value, operand->size);
	else if (operand->type != X86_OP_REG || x86_slot(operand->reg) == SLOT_NONE)
		return;
	else if (operand->size < 4)
		write_part(out, operand, value);
	else
		emit_unary(out, OP_MOVE, x86_slot(operand->reg), value, operand->size);
}

struct operand x86_read_half(struct instruction *out, const cs_x86_op *operand, unsigned half,
			     unsigned scratch)
{
	if (operand->type == X86_OP_MEM)
		return emit_unary(out, OP_LOAD, scratch,
				  operand_plus(x86_address(out, operand), INT64_C(8) * half), 8);
	return emit_unary(out, OP_MOVE, scratch, in_slot(x86_slot(operand->reg) + half), 8);
}

void x86_write_half(struct instruction *out, const cs_x86_op *operand, unsigned half,
		    struct operand value)
{
	if (operand->type == X86_OP_MEM)
		emit_effect(out, OP_STORE,
			    operand_plus(x86_address(out, operand), INT64_C(8) * half), value, 8);
	else
		emit_unary(out, OP_MOVE, x86_slot(operand->reg) + half, value, 8);
}

void x86_spoil_register(struct instruction *out, unsigned reg)
{
	unsigned slot = x86_slot(reg);

	if (slot == SLOT_NONE)
		return;
	emit_forget(out, slot);
	if (slot >= SLOT_VECTOR)
		emit_forget(out, slot + 1);
}

void x86_spoil(struct instruction *out, const cs_x86_op *operand)
{
	if (operand->type == X86_OP_REG)
		x86_spoil_register(out, operand->reg);
	if (operand->type == X86_OP_MEM)
		emit_effect(out, OP_STORE, x86_address(out, operand), emit_forget(out, X86_SPARE),
			    operand->size);
}
