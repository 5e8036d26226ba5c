#include "remote/luajit/survey/starts.h"

#include <sys/param.h>

#include "remote/luajit/bytecode.h"

enum {
	INSTRUCTIONS_MAX = 1 << 16,
	LOOPS_MAX = 1024,
	JUMP_BIAS = 0x8000,
	VARIANTS = 3, /* Each kind of start has a plain, a blacklisted and a compiled opcode. */
};

static bool is_kind(const struct lj_code *code, uint32_t index, unsigned plain)
{
	return index < code->count && bc_op(code->instructions[index]) - plain < VARIANTS;
}

static void add_start(struct lj_code *code, uint32_t first, uint32_t last, uint32_t at,
		      unsigned plain)
{
	if (is_kind(code, at, plain) && first <= last)
		*VEC_PUSH(code->starts) =
			(struct lj_start){ first, last, at, bc_op(code->instructions[at]) - plain };
}

/* A compiled loop's own instruction has lost its jump, so each loop is found by another. */
static void add_loop_of_jump(struct lj_code *code, uint32_t index)
{
	unsigned op = bc_op(code->instructions[index]);
	uint32_t target = index + 1 + bc_d(code->instructions[index]) - JUMP_BIAS;

	if (op == BC_FORI || op == BC_JFORI) {
		add_start(code, index + 1, target - 1, target - 1, BC_FORL);
	} else if (op != BC_JMP && op != BC_UCLO && op != BC_ISNEXT) {
		return;
	} else if (target > index && is_kind(code, target + 1, BC_ITERL)) {
		/* With pairs(), the call of the iterator counts too. */
		bool is_call_compiled = bc_op(code->instructions[target]) == BC_JLOOP;

		add_start(code, index + 1, target + 1, is_call_compiled ? target : target + 1,
			  is_call_compiled ? BC_LOOP : BC_ITERL);
	} else if (target <= index) {
		uint32_t at = target;

		while (at < index && !is_kind(code, at, BC_LOOP))
			at++;
		add_start(code, target, index, at, BC_LOOP);
	}
}

static int by_size(const void *left, const void *right)
{
	const struct lj_start *a = left, *b = right;

	return (int)(a->last - a->first) - (int)(b->last - b->first);
}

/* A branch to a loop's end finds a part of that loop again. */
static void widen_parts(struct lj_code *code)
{
	for (size_t i = 0; i < code->starts.count; i++) {
		struct lj_start *start = &code->starts.items[i];

		for (size_t k = 0; k < code->starts.count; k++) {
			const struct lj_start *other = &code->starts.items[k];

			if (other->at == start->at) {
				start->first = MIN(start->first, other->first);
				start->last = MAX(start->last, other->last);
			}
		}
	}
}

void lj_code_init(struct lj_code *code, struct lj_heap heap, addr_t proto)
{
	*code = (struct lj_code){ 0 };
	if (!lj_read_proto(heap, proto, &code->proto))
		return;

	addr_t size = range_size(code->proto.bytecode);
	code->count = (uint32_t)MIN(size / LJ_INSTRUCTION, (addr_t)INSTRUCTIONS_MAX);
	code->instructions = xcalloc(code->count, LJ_INSTRUCTION);
	if (!mem_read(heap.memory, code->proto.bytecode.start, code->instructions,
		      (size_t)code->count * LJ_INSTRUCTION))
		return;
	for (uint32_t i = 0; i < code->count && code->starts.count < LOOPS_MAX; i++)
		add_loop_of_jump(code, i);
	widen_parts(code);
	VEC_SORT(code->starts, by_size);
	if (layout_has(heap.layout, LJ_OP_FUNCF)) {
		unsigned first_header = (unsigned)lj_offset(heap, LJ_OP_FUNCF);

		add_start(code, 0, code->count - 1, 0, first_header + BC_HEADER_FIXED);
		add_start(code, 0, code->count - 1, 0, first_header + BC_HEADER_VARARG);
	}
	code->is_read = true;
}

void lj_code_deinit(struct lj_code *code)
{
	free(code->instructions);
	free(code->starts.items);
}

static enum lj_obstacle obstacle_of(uint32_t instruction)
{
	switch (bc_op(instruction)) {
	case BC_FNEW:
		return LJ_OBSTACLE_CLOSURE;
	case BC_UCLO:
		return LJ_OBSTACLE_CLOSING;
	case BC_VARG:
		return LJ_OBSTACLE_VARARGS;
	case BC_ITERN:
	case BC_ISNEXT:
		return LJ_OBSTACLE_PAIRS;
	default:
		return LJ_OBSTACLE_NONE;
	}
}

enum lj_obstacle lj_find_obstacle(const struct lj_code *code, uint32_t first, uint32_t last)
{
	enum lj_obstacle surest = LJ_OBSTACLE_NONE;

	for (uint32_t i = first; i <= last && i < code->count; i++)
		surest = MIN(surest, obstacle_of(code->instructions[i]));
	return surest;
}

enum lj_obstacle lj_find_obstacle_ahead(const struct lj_code *code, uint32_t first)
{
	uint32_t last = first;

	while (last < code->count && bc_op(code->instructions[last]) < BC_RETM)
		last++;
	return lj_find_obstacle(code, first, last);
}

uint32_t lj_place_of_obstacle(const struct lj_code *code, enum lj_obstacle obstacle)
{
	for (uint32_t i = 0; i < code->count; i++)
		if (obstacle_of(code->instructions[i]) == obstacle)
			return i;
	return 0;
}
