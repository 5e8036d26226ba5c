#include "remote/luajit/survey/compiler.h"

#include <string.h>
#include <sys/param.h>

#include "base/guard.h"
#include "remote/luajit/bytecode.h"

/* The compiler's state has its parameters, then the addresses of its exit stubs, then the
 * penalties and the number of the next.  The machine code's fields come later. */
enum {
	PARAMETER_TRACES = 0,
	PARAMETERS_NEVER_ZERO = 3,
	PARAMETER_SIDE_TRACES = 3,
	PARAMETER_AREA_KB = 13,
	PARAMETER_CODE_KB,
	PARAMETER_COUNT,
	PARAMETER_MAX = 1 << 24,
	EXIT_STUB_GROUPS = 16,
	REASONS_MAX = 64,
};

enum {
	STATE_SIZE_MAX = 16 << 10,
	KILOBYTE = 1024,
	SMALLEST_AREA = 4096,
};

/* A copy of a global state, up to its dispatch table. */
struct state {
	struct lj_heap heap;
	const uint8_t *bytes;
	size_t size;
};

static uint64_t uint_at(const struct state *state, size_t offset, size_t size)
{
	uint64_t value = 0;

	if (offset + size <= state->size)
		memcpy(&value, state->bytes + offset, size);
	return value;
}

static uint64_t parameter(const struct state *state, size_t parameters, size_t index)
{
	return uint_at(state, parameters + index * sizeof(uint32_t), sizeof(uint32_t));
}

/* A slot has a reference, a count and a reason, and takes two references. */
static size_t penalty_offset(const struct state *state, size_t parameters, size_t index)
{
	size_t stubs = roundup(parameters + PARAMETER_COUNT * sizeof(uint32_t), WORD);

	return stubs + (size_t)EXIT_STUB_GROUPS * WORD +
	       index * 2 * lj_offset(state->heap, LJ_REF_SIZE);
}

static struct lj_penalty penalty_at(const struct state *state, size_t parameters, size_t index)
{
	size_t offset = penalty_offset(state, parameters, index);
	size_t ref_size = lj_offset(state->heap, LJ_REF_SIZE);

	return (struct lj_penalty){
		uint_at(state, offset, ref_size),
		(uint16_t)uint_at(state, offset + ref_size + sizeof(uint16_t), sizeof(uint16_t)),
	};
}

static bool are_parameters(const struct state *state, size_t at)
{
	size_t next_slot = penalty_offset(state, at, LJ_PENALTY_SLOTS);

	for (size_t i = 0; i < PARAMETER_COUNT; i++) {
		bool is_never_zero = i < PARAMETERS_NEVER_ZERO || i >= PARAMETER_AREA_KB;

		if (parameter(state, at, i) >= PARAMETER_MAX ||
		    (is_never_zero && !parameter(state, at, i)))
			return false;
	}
	for (size_t i = 0; i < LJ_PENALTY_SLOTS; i++) {
		struct lj_penalty penalty = penalty_at(state, at, i);

		if (penalty.instruction % LJ_INSTRUCTION || penalty.reason >= REASONS_MAX)
			return false;
	}
	return next_slot < state->size &&
	       uint_at(state, next_slot, sizeof(uint32_t)) < LJ_PENALTY_SLOTS;
}

static void probe_parameters(struct luajit *lj, const struct state *state)
{
	for (size_t at = state->size; at > lj_offset(state->heap, LJ_G_TRACES);
	     at -= sizeof(uint32_t)) {
		if (are_parameters(state, at)) {
			layout_set(&lj->vm.layout, LJ_G_PARAMETERS, (int64_t)at, ORIGIN_PROBE);
			return;
		}
	}
}

/* Two instructions in the global state are the header of every C function.  They ask for Lua's
 * smallest stack, and the second has the next opcode if the host wraps its calls. */
static void probe_headers(struct luajit *lj, const struct state *state)
{
	enum {
		MINIMAL_STACK = 20
	};

	for (size_t at = 0; at < lj_offset(state->heap, LJ_G_TRACES); at += LJ_INSTRUCTION) {
		uint32_t first = (uint32_t)uint_at(state, at, LJ_INSTRUCTION);
		uint32_t second = (uint32_t)uint_at(state, at + LJ_INSTRUCTION, LJ_INSTRUCTION);

		if (bc_a(first) == MINIMAL_STACK && !bc_d(first) && second - first <= 1 &&
		    bc_op(first) > BC_JMP + BC_HEADER_C) {
			layout_set(&lj->vm.layout, LJ_OP_FUNCF, bc_op(first) - BC_HEADER_C,
				   ORIGIN_PROBE);
			return;
		}
	}
}

static struct lj_machine_code find_machine_code(const struct state *state, size_t from)
{
	struct lj_machine_code code;

	for (size_t at = roundup(from, WORD); at + sizeof code <= state->size; at += WORD) {
		memcpy(&code, state->bytes + at, sizeof code);
		if (code.area && code.area <= code.bottom && code.bottom <= code.top &&
		    code.top <= code.area + code.area_size && code.area_size % SMALLEST_AREA == 0 &&
		    code.area_size <= code.total_size && code.total_size % SMALLEST_AREA == 0)
			return code;
	}
	return (struct lj_machine_code){ 0 };
}

/* A loop then runs as one that is blacklisted does.  While a trace is recorded, all instructions
 * lead to one place. */
static bool is_off(struct lj_heap heap, addr_t g)
{
	addr_t targets[BC_IFORL - BC_FORI + 1];

	return mem_read(heap.memory, g + lj_offset(heap, LJ_G_DISPATCH) + (addr_t)BC_FORI * WORD,
			targets, sizeof targets) &&
	       targets[BC_FORL - BC_FORI] == targets[BC_IFORL - BC_FORI] &&
	       targets[BC_FORL - BC_FORI] != targets[0];
}

bool lj_read_compiler(struct luajit *lj, addr_t g, struct lj_compiler *compiler)
{
	struct lj_heap heap = lj_heap_in(lj, lj->vm.space->memory);
	size_t size = MIN(lj_offset(heap, LJ_G_DISPATCH), (addr_t)STATE_SIZE_MAX);
	AUTO(free) uint8_t *bytes = xmalloc(size);
	struct state state = { heap, bytes, size };

	if (!layout_has(heap.layout, LJ_G_TRACES) || !mem_read(heap.memory, g, bytes, size))
		return false;
	if (!layout_has(heap.layout, LJ_G_PARAMETERS))
		probe_parameters(lj, &state);
	if (!layout_has(heap.layout, LJ_OP_FUNCF))
		probe_headers(lj, &state);
	if (!layout_has(heap.layout, LJ_G_PARAMETERS) || !layout_has(heap.layout, LJ_OP_FUNCF))
		return false;

	size_t parameters = lj_offset(heap, LJ_G_PARAMETERS);
	compiler->is_off = is_off(heap, g);
	compiler->traces_max = (uint32_t)parameter(&state, parameters, PARAMETER_TRACES);
	compiler->side_traces_max = (uint32_t)parameter(&state, parameters, PARAMETER_SIDE_TRACES);
	compiler->code_bytes_max = parameter(&state, parameters, PARAMETER_CODE_KB) * KILOBYTE;
	compiler->code =
		find_machine_code(&state, penalty_offset(&state, parameters, LJ_PENALTY_SLOTS));
	for (size_t i = 0; i < LJ_PENALTY_SLOTS; i++)
		compiler->penalties[i] = penalty_at(&state, parameters, i);
	return true;
}

/* Code fills an area from the top down, and a new area adds to the total. */
bool lj_was_flushed(const struct lj_machine_code *before, const struct lj_machine_code *after)
{
	if (after->total_size != before->total_size)
		return after->total_size < before->total_size;
	return after->area != before->area || after->top > before->top;
}
