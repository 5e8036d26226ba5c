#include "remote/luajit/survey/survey.h"

#include "base/block_cache.h"
#include "base/clock.h"
#include "remote/luajit/bytecode.h"

#define POLL_NS (10 * NS_PER_MS)

enum {
	SPOTS_MAX = 64 << 10,
	REASONS_MAX = 64 << 10,
	STATES_MAX = 64,
};

void lj_survey_init(struct lj_survey *survey, struct budget *tallies)
{
	*survey = (struct lj_survey){
		.spots = TABLE_OF(struct lj_spot, samples),
		.states = TABLE_OF(struct lj_surveyed_state, compiler),
		.reasons = TABLE_OF(struct lj_reason, reason),
		.fingerprints = TABLE_OF(struct lj_fingerprint, fingerprint),
		.tallies = tallies,
	};
}

void lj_survey_deinit(struct lj_survey *survey)
{
	for (uint32_t id = 1; id <= survey->states.count; id++)
		lj_trace_tally_deinit(
			&((struct lj_surveyed_state *)table_at(&survey->states, id))->fullest);
	table_deinit(&survey->spots);
	table_deinit(&survey->states);
	table_deinit(&survey->reasons);
	table_deinit(&survey->fingerprints);
}

static void remember_reasons(struct lj_survey *survey, const struct lj_compiler *compiler)
{
	for (size_t i = 0; i < LJ_PENALTY_SLOTS && survey->reasons.count < REASONS_MAX; i++) {
		struct lj_reason key = { .instruction = compiler->penalties[i].instruction };

		if (key.instruction)
			((struct lj_reason *)table_get_or_add(&survey->reasons, &key))->reason =
				compiler->penalties[i].reason;
	}
}

static void tally_traces(struct lj_survey *survey, struct luajit *lj,
			 struct lj_surveyed_state *state)
{
	int64_t start = clock_now();
	struct lj_trace_tally tally;

	if (!budget_allows(survey->tallies, start))
		return;

	struct block_cache *blocks = block_cache_create(lj->vm.space->memory);
	lj_trace_tally_init(&tally, lj_heap_in(lj, block_cache_memory(blocks)), state->g);
	block_cache_destroy(blocks);

	bool is_fuller = tally.traces > state->fullest.traces;
	lj_trace_tally_deinit(is_fuller ? &state->fullest : &tally);
	if (is_fuller)
		state->fullest = tally;

	int64_t end = clock_now();
	budget_spend(survey->tallies, end, end - start);
}

static void poll_state(struct lj_survey *survey, struct luajit *lj, addr_t g)
{
	struct lj_surveyed_state key = { .g = g };
	struct lj_surveyed_state *state = table_get_or_add(&survey->states, &key);
	struct lj_machine_code before = state->compiler.code;

	state->has_compiler = lj_read_compiler(lj, g, &state->compiler);
	if (!state->has_compiler)
		return;
	state->was_ever_on |= !lj_opcodes_fit(lj) || !state->compiler.is_off;
	state->flushes += lj_was_flushed(&before, &state->compiler.code);
	remember_reasons(survey, &state->compiler);
	if (!state->fullest.traces || state->compiler.code.top != before.top)
		tally_traces(survey, lj, state);
}

static void poll_states(struct lj_survey *survey, struct luajit *lj)
{
	int64_t now = clock_now();

	if (now - survey->polled_at < POLL_NS)
		return;
	survey->polled_at = now;
	for (size_t i = 0; i < lj->universes.entries.count && survey->states.count < STATES_MAX;
	     i++)
		poll_state(survey, lj, cache_key_at(&lj->universes, i));
}

/* A metamethod has a continuation under it too, but no instruction that calls. */
static bool is_stitched(struct lj_heap heap, const struct script_frame *callee,
			const struct script_frame *caller)
{
	uint32_t instruction;

	return lj_has_continuation(heap, callee) &&
	       mem_u32(heap.memory, caller->position, &instruction) &&
	       bc_op(instruction) >= BC_CALLM && bc_op(instruction) <= BC_ITERN;
}

static void note_fingerprint(struct lj_survey *survey, struct lj_heap heap, addr_t address)
{
	struct lj_proto proto;

	if (!table_find(&survey->fingerprints, &address) && lj_read_proto(heap, address, &proto))
		table_intern(&survey->fingerprints,
			     &(struct lj_fingerprint){ address, lj_proto_fingerprint(&proto) });
}

/* False if a trace was running, or no Lua function. */
static bool describe_spot(struct lj_survey *survey, struct vm *vm, const struct walk *walk,
			  const struct stack *stack, struct lj_spot *spot)
{
	struct lj_heap heap = lj_heap_in(luajit_of(vm), walk->in.memory);
	const struct script_frame *callee = NULL;
	size_t count = 0;

	for (struct walk_cursor cursor = { 0 };
	     count < LJ_SURVEY_DEPTH && walk_next_frame(walk, vm, &cursor);) {
		const struct script_frame *frame = &walk->script.items[cursor.index];
		const struct function *function = stack->script.items[cursor.index].function;

		if (frame->marker)
			continue;
		if (!function || (frame->compiled && !count))
			return false;
		if (frame->kind != LJ_FRAME_LUA) {
			callee = frame;
			continue;
		}
		if (!count && callee && lj_opcodes_fit(luajit_of(vm)) &&
		    is_stitched(heap, callee, frame))
			spot->stitched = stack->script.items[callee - walk->script.items].function;
		spot->places[count++] = (struct lj_place){ frame->code, frame->position, function };
		note_fingerprint(survey, heap, frame->code);
	}
	return count;
}

void lj_survey_add(struct lj_survey *survey, const struct walk *walk, const struct stack *stack)
{
	const struct script_run *run = walk->runs.count ? &walk->runs.items[0] : NULL;
	struct lj_spot key = { 0 };

	survey->samples++;
	if (!run || run->vm->runtime != &luajit_runtime ||
	    stack->script.count != walk->script.count)
		return;
	poll_states(survey, luajit_of(run->vm));
	survey->in_state[run->state]++;
	if (run->state == VM_JIT || survey->spots.count == SPOTS_MAX ||
	    !describe_spot(survey, run->vm, walk, stack, &key))
		return;

	struct lj_spot *spot = table_get_or_add(&survey->spots, &key);
	spot->samples++;
	spot->interpreted += run->state == VM_INTERPRETER;
}
