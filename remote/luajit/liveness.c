#include "remote/luajit/liveness.h"

#include "base/guard.h"
#include "remote/luajit/bytecode.h"
#include "remote/luajit/trace.h"

enum {
	SLOTS_MAX = 64,
	INSTRUCTIONS_MAX = 1 << 14,
	JUMP_BIAS = 0x8000,
	BC_ISEQS = BC_ISEQV + 2,
};

#define ALL_SLOTS UINT64_MAX

/* What one instruction does.  Reads are never overstated, and writes never understated. */
struct effect {
	uint64_t reads, writes;
	bool goes_on, skips, jumps;
};

static uint64_t slots_from(unsigned first)
{
	return first < SLOTS_MAX ? ALL_SLOTS << first : 0;
}

static uint64_t slots(unsigned first, unsigned count)
{
	return slots_from(first) & ~slots_from(first + count);
}

static uint64_t slot(unsigned number)
{
	return slots(number, 1);
}

static unsigned bc_b(uint32_t instruction)
{
	return instruction >> 24;
}

/* A test is followed by a jump, which it may skip. */
static struct effect effect_of_test(uint32_t instruction)
{
	unsigned op = bc_op(instruction);
	uint64_t a = slot(bc_a(instruction)), d = slot(bc_d(instruction));
	struct effect effect = { .goes_on = true, .skips = op < BC_ISTYPE };

	if (op < BC_ISEQS)
		effect.reads = a | d;
	else
		effect.reads = op < BC_ISTC || op >= BC_ISTYPE ? a : d;
	effect.writes = op >= BC_ISTC && op < BC_IST ? a : 0;
	return effect;
}

static uint64_t reads_of_plain(uint32_t instruction)
{
	unsigned op = bc_op(instruction), b = bc_b(instruction), c = bc_c(instruction);

	if (op < BC_ADDVN || op == BC_USETV)
		return slot(bc_d(instruction));
	if (op < BC_ADDVV || op == BC_TGETS || op == BC_TGETB || op == BC_TSETS || op == BC_TSETB)
		return slot(b);
	if (op == BC_CAT)
		return slots_from(b) & ~slots_from(c + 1);
	return op < BC_CAT || op >= BC_TGETV ? slot(b) | slot(c) : 0;
}

static struct effect effect_of_plain(uint32_t instruction)
{
	unsigned op = bc_op(instruction), a = bc_a(instruction);
	struct effect effect = { reads_of_plain(instruction), .goes_on = true };

	if (op == BC_KNIL)
		effect.writes = slots_from(a) & ~slots_from(bc_d(instruction) + 1);
	else if (op == BC_GSET || op >= BC_TSETV)
		effect.reads |= slot(a);
	else if (op < BC_USETV || op > BC_UCLO)
		effect.writes = slot(a);
	return effect;
}

/* The operands of a call are copies, above all named variables. */
static struct effect effect_of(uint32_t instruction)
{
	unsigned op = bc_op(instruction), a = bc_a(instruction);

	if (op < BC_MOV)
		return effect_of_test(instruction);
	if (op == BC_UCLO)
		return (struct effect){ .writes = slots_from(a), .jumps = true };
	if (op == BC_TSETM || op == BC_CALLM || op == BC_CALL || op == BC_VARG || op == BC_ITERC ||
	    op == BC_ITERN || op == BC_LOOP || op == BC_LOOP + 1)
		return (struct effect){ .writes = slots_from(a), .goes_on = true };
	if (op < BC_CALLM)
		return effect_of_plain(instruction);
	if (op == BC_RET || op == BC_RET1)
		return (struct effect){ .reads = slots(a, bc_d(instruction) - 1) };
	if (op == BC_JMP || op == BC_ISNEXT)
		return (struct effect){ .writes = slots_from(a), .jumps = true };
	if (op >= BC_FORI && op < BC_LOOP)
		return (struct effect){ .writes = slots_from(a), .goes_on = true, .jumps = true };
	return (struct effect){ 0 };
}

/* The instruction at which a compiled loop starts has the trace's number in place of its jump.  The
 * trace keeps the original, just before the size of its machine code.  Without it, the way ends. */
static uint32_t unpatched(struct lj_heap heap, addr_t g, addr_t address, uint32_t instruction)
{
	unsigned op = bc_op(instruction);

	if (op != BC_JFORL && op != BC_JITERL && op != BC_JLOOP)
		return instruction;

	addr_t trace = lj_trace_by_number(heap, g, bc_d(instruction));
	addr_t original = trace + lj_offset(heap, LJ_TRACE_MCODE_SIZE) - LJ_INSTRUCTION;
	bool starts_here =
		trace && lj_read_ref(heap, original - lj_offset(heap, LJ_REF_SIZE)) == address;
	return starts_here && mem_u32(heap.memory, original, &instruction) ? instruction : BC_RET0;
}

struct flow {
	uint64_t *unwritten; /* for each instruction, the slots that can reach it as they are now */
	size_t count;
	VEC(size_t) pending;
};

static void reach(struct flow *flow, size_t number, uint64_t unwritten)
{
	if (number >= flow->count || !(unwritten & ~flow->unwritten[number]))
		return;
	flow->unwritten[number] |= unwritten;
	*VEC_PUSH(flow->pending) = number;
}

/* Returns the slots that it reads, of those that are `unwritten`. */
static uint64_t pass(struct flow *flow, size_t number, uint32_t instruction, uint64_t unwritten)
{
	struct effect effect = effect_of(instruction);
	uint64_t left = unwritten & ~effect.writes;

	reach(flow, number + 1, effect.goes_on ? left : 0);
	reach(flow, number + 2, effect.skips ? left : 0);
	reach(flow, number + 1 + bc_d(instruction) - JUMP_BIAS, effect.jumps ? left : 0);
	return effect.reads & unwritten;
}

uint64_t lj_live_slots(struct lj_heap heap, addr_t g, const struct lj_proto *proto, addr_t position)
{
	addr_t start = proto->bytecode.start;
	size_t count = (proto->bytecode.end - start) / LJ_INSTRUCTION;

	if (count > INSTRUCTIONS_MAX || !range_contains(proto->bytecode, position))
		return 0;

	AUTO(free) uint32_t *code = xcalloc(count, sizeof *code);
	AUTO(free) uint64_t *unwritten = xcalloc(count, sizeof *unwritten);
	struct flow flow = { unwritten, .count = count };
	size_t now = (position - start) / LJ_INSTRUCTION;
	uint64_t live = 0;

	if (!mem_read(heap.memory, start, code, count * sizeof *code))
		return 0;
	/* The running instruction has done its reading. */
	pass(&flow, now, code[now], ALL_SLOTS);
	while (flow.pending.count) {
		size_t number = flow.pending.items[--flow.pending.count];

		code[number] = unpatched(heap, g, start + number * LJ_INSTRUCTION, code[number]);
		live |= pass(&flow, number, code[number], unwritten[number]);
	}
	free(flow.pending.items);
	return live;
}
