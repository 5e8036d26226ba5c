/* lift.c - arm64's flow of control, and what is done with unknown instructions. */
#include "extract/code/arm64/lift.h"
#include "base/alloc.h"

static struct operand relative(const struct instruction *out, uint32_t word, unsigned low,
			       unsigned count)
{
	return operand_plus(immediate((int64_t)out->address),
			    4 * arm64_signed_bits(word, low, count));
}

static bool branch(struct instruction *out, uint32_t word)
{
	emit_control(out, arm64_bit(word, 31) ? OP_CALL : OP_JUMP, IF_ALWAYS,
		     relative(out, word, 0, 26));
	return true;
}

static bool branch_on_flags(struct instruction *out, uint32_t word)
{
	emit_control(out, OP_JUMP, arm64_condition(arm64_bits(word, 0, 4)),
		     relative(out, word, 5, 19));
	return true;
}

/* CBZ and TBZ, and their opposites. */
static bool branch_on_register(struct instruction *out, uint32_t word)
{
	bool tests_bit = arm64_bit(word, 25), wide = arm64_bit(word, 31);
	uint64_t bit = UINT64_C(1) << (32 * wide + arm64_bits(word, 19, 5));
	struct operand value = arm64_read(word, ARM64_RD);

	if (tests_bit)
		value = emit_binary(out, OP_AND, ARM64_RESULT, value, immediate((int64_t)bit));
	emit(out, (struct op){ OP_JUMP, wide ? 8 : 4, arm64_bit(word, 24) ? IF_NOT_ZERO : IF_ZERO,
			       SLOT_NONE, relative(out, word, 5, tests_bit ? 14 : 19), value });
	return true;
}

/* BR, BLR and RET, with or without authentication.  Signatures are the unwinder's business. */
static bool branch_to_register(struct instruction *out, uint32_t word)
{
	static const uint8_t kinds[] = { OP_JUMP, OP_CALL, OP_RETURN, OP_TRAP };
	enum op_kind kind = kinds[arm64_bits(word, 21, 2)];

	emit_control(out, kind, IF_ALWAYS,
		     kind == OP_RETURN && arm64_bit(word, 11) ? in_slot(ARM64_LR)
							      : arm64_read(word, ARM64_RN));
	return true;
}

static bool trap(struct instruction *out, uint32_t word)
{
	(void)word;
	emit_control(out, OP_TRAP, IF_ALWAYS, immediate(0));
	return true;
}

static bool nothing(struct instruction *out, uint32_t word)
{
	(void)out;
	(void)word;
	return true;
}

static bool system_call(struct instruction *out, uint32_t word)
{
	(void)word;
	emit_forget(out, cpus[CPU_ARM64].result);
	return true;
}

static bool read_thread_pointer(struct instruction *out, uint32_t word)
{
	emit_unary(out, OP_MOVE, arm64_slot(word, ARM64_RD), in_slot(SLOT_THREAD), 8);
	return true;
}

static bool clear_cache_line(struct instruction *out, uint32_t word)
{
	enum {
		LINE_MAX_SIZE = 2048
	};

	emit_effect(out, OP_STORE, operand_plus(arm64_read(word, ARM64_RD), -LINE_MAX_SIZE),
		    immediate(0), 0);
	return true;
}

static const struct arm64_encoding control[] = {
	{ 0x7c000000, 0x14000000, branch },
	{ 0xff000000, 0x54000000, branch_on_flags },
	{ 0x7c000000, 0x34000000, branch_on_register },
	{ 0xfe9ff000, 0xd61f0000, branch_to_register },
	{ 0xfffff01f, 0xd503201f, nothing }, /* hints: nop, bti, paciasp, autiasp, xpaclri */
	{ 0xfffff01f, 0xd503301f, nothing }, /* barriers */
	{ 0xffffffe0, 0xd53bd040, read_thread_pointer },
	{ 0xffffffe0, 0xd50b7420, clear_cache_line }, /* dc zva */
	{ 0xffe0001f, 0xd4000001, system_call },
	{ 0xff000000, 0xd4000000, trap }, /* brk, hlt */
	{ 0xffff0000, 0x00000000, trap }, /* udf */
	{ 0 },
};

static uint32_t word_at(const uint8_t *bytes)
{
	return bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

static bool lift_known(const uint8_t *bytes, struct instruction *out)
{
	static const struct arm64_encoding *const tables[] = { arm64_memory, arm64_integer, control,
							       arm64_vectors };
	uint32_t word = word_at(bytes);

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		for (const struct arm64_encoding *row = tables[i]; row->lift; row++)
			if ((word & row->mask) == row->value)
				return row->lift(out, word);
	return false;
}

/* False for a register that has no slot, such as one of SVE's. */
static bool spoil_register(struct instruction *out, unsigned reg)
{
	static const uint16_t vectors[] = { ARM64_REG_B0, ARM64_REG_H0, ARM64_REG_S0,
					    ARM64_REG_D0, ARM64_REG_Q0, ARM64_REG_V0 };
	static const struct {
		uint16_t first;
		uint8_t count, slot;
	} generals[] = {
		{ ARM64_REG_X0, 29, 0 },
		{ ARM64_REG_W0, 31, 0 },
		{ ARM64_REG_X29, 1, ARM64_FP },
		{ ARM64_REG_X30, 1, ARM64_LR },
		{ ARM64_REG_SP, 1, ARM64_SP },
		{ ARM64_REG_XZR, 1, ARM64_DISCARD },
		{ ARM64_REG_WZR, 1, ARM64_DISCARD },
	};

	for (size_t i = 0; i < ARRAY_SIZE(vectors); i++) {
		if (reg - vectors[i] < 32) {
			emit_forget(out, SLOT_VECTOR + 2 * (reg - vectors[i]));
			emit_forget(out, SLOT_VECTOR + 2 * (reg - vectors[i]) + 1);
			return true;
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(generals); i++) {
		if (reg - generals[i].first < generals[i].count) {
			emit_forget(out, generals[i].slot + reg - generals[i].first);
			return true;
		}
	}
	return false;
}

/* capstone's lists of what is written are unreliable here.  A computation writes its first
 * operand; a load or store of several vectors is taken to write all of its registers. */
static bool spoil(const cs_insn *insn, struct instruction *out)
{
	const cs_arm64 *detail = &insn->detail->arm64;
	uint32_t word = word_at(insn->bytes);
	bool touches_memory = (word & 0x0a000000) == 0x08000000;
	bool jumps = (word & 0xfe000000) == 0xd6000000;

	if (jumps)
		return false;
	emit_forget(out, SLOT_NONE);
	if (touches_memory) {
		struct operand base = arm64_read_or_sp(word, ARM64_RN);

		/* Those of general registers have offsets and lengths of all kinds. */
		if (!arm64_bit(word, 26))
			return false;
		if (!arm64_bit(word, 22))
			emit_effect(out, OP_STORE, base, immediate(0), 0);
		if (arm64_bit(word, 23))
			emit_forget(out, base.slot);
	}
	for (unsigned i = 0; i < detail->op_count && (!i || touches_memory); i++)
		if (detail->operands[i].type == ARM64_OP_REG &&
		    !spoil_register(out, detail->operands[i].reg))
			return false;
	return true;
}

static void lift_unknown(csh capstone, const cs_insn *insn, struct instruction *out)
{
	(void)capstone;
	if (!spoil(insn, out))
		trap(out, 0);
}

const struct cpu_lifter arm64_lifter = {
	.arch = CS_ARCH_ARM64,
	.mode = CS_MODE_LITTLE_ENDIAN,
	.alignment = 4,
	.longest = 4,
	.call_sizes = { 4 },
	.lift_known = lift_known,
	.lift = lift_unknown,
};
