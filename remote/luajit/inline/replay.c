#include "remote/luajit/inline/replay.h"

#include <sys/param.h>

#include "remote/luajit/inline/paths.h"

enum {
	REFS_MAX = 1024,
	MACHINE_CODE_MAX = 16 << 10,
	PLACES_MIN = 96,
	PLACES_PER_ITEM = 16,
	PLACES_MAX = 2048,
	CELLS_PER_MICROSECOND = 100,
	STEPS_PER_MICROSECOND = 4,
};

enum cost {
	COST_EXACT = 0,
	COST_LIKELY = 1,
	COST_POSSIBLE = 3,
	COST_REPEAT = 5,
	COST_WRONG = 8,
	COST_MISPLACED = 2 * COST_WRONG,
};

struct replayer {
	struct luajit *lj;
	struct lj_heap heap;
	const struct lj_step *steps;
	size_t step_count;
	size_t head_count; /* of steps before the snapshot, by which a side trace takes over */
	struct lj_paths paths;
	uint16_t *items; /* numbers of the steps that are being lined up */
	uint16_t *place_of_step;
	VEC(struct landmark {
		enum lj_work work;
		uint32_t end;
	})
	landmarks;
	size_t work_us; /* counted, not timed, so that a slow machine gets the same estimates */
};

/* A match is free the first time, and costs `cost` if the node has been matched before. */
static unsigned if_again(bool again, enum cost cost)
{
	return again ? cost : COST_EXACT;
}

/* What the optimizer makes of an operation, or LuaJIT's own code for a table adds to it. */
static bool may_become(enum lj_work bytecode, enum lj_work ir)
{
	return (bytecode == LJ_WORK_DIV && ir == LJ_WORK_MUL) ||
	       (bytecode == LJ_WORK_MUL && ir == LJ_WORK_ADD) ||
	       (bytecode == LJ_WORK_SUB && ir == LJ_WORK_ADD) ||
	       (bytecode == LJ_WORK_ADD && ir == LJ_WORK_SUB) ||
	       (bytecode == LJ_WORK_INDEX && (ir == LJ_WORK_FIELD || ir == LJ_WORK_COMPARE)) ||
	       (bytecode == LJ_WORK_UPVALUE && ir == LJ_WORK_CALL);
}

static unsigned cost_at_place(const void *context, size_t item, size_t node, bool again)
{
	const struct replayer *replayer = context;
	const struct lj_step *step = &replayer->steps[replayer->items[item]];
	const struct lj_place *place = &replayer->paths.places.items[node];

	if (step->is_foreign)
		return place->may_be_foreign ? if_again(again, COST_WRONG) : COST_MISPLACED;
	if (step->work == place->work && step->subject == place->subject)
		return again && !step->continues && step->work <= LJ_WORK_NEW ? COST_REPEAT
									      : COST_EXACT;
	if (place->opaque)
		return step->work == LJ_WORK_LIBRARY ? COST_EXACT : COST_POSSIBLE;
	if (step->work == LJ_WORK_CALL && place->work != LJ_WORK_CALL &&
	    place->work >= LJ_WORK_ADD && place->work <= LJ_WORK_NEGATE)
		return COST_POSSIBLE; /* the check for a metamethod */
	return may_become(place->work, step->work) ? COST_POSSIBLE : COST_WRONG;
}

static bool run(struct replayer *replayer, const struct alignment *problem, uint16_t *node_of_item)
{
	size_t cells = problem->node_count * problem->item_count;

	replayer->work_us +=
		problem->node_count + problem->item_count + cells / CELLS_PER_MICROSECOND;
	return problem->item_count && problem->node_count && align(problem, node_of_item);
}

/* Steps that do no work of their own prepare the next that does. */
static bool place_steps(struct replayer *replayer, struct lj_stretch *stretch)
{
	struct alignment problem = { .cost = cost_at_place, .context = replayer };

	for (size_t i = replayer->head_count; i < replayer->step_count; i++)
		if (replayer->steps[i].work)
			replayer->items[problem.item_count++] = (uint16_t)i;
	stretch->places_max = MIN(PLACES_MAX, PLACES_MIN + PLACES_PER_ITEM * problem.item_count);
	lj_paths_init(&replayer->paths, replayer->heap, stretch);
	problem.nodes = replayer->paths.nodes.items;
	problem.node_count = replayer->paths.nodes.count;

	AUTO(free) uint16_t *place_of_item = xcalloc(problem.item_count, sizeof *place_of_item);
	if (!run(replayer, &problem, place_of_item))
		return false;

	uint16_t start = 0;
	while (!problem.nodes[start].starts)
		start++;
	for (size_t i = 0, item = 0; i < replayer->step_count; i++) {
		if (item + 1 < problem.item_count && i > replayer->items[item])
			item++;
		replayer->place_of_step[i] = i < replayer->head_count ? start : place_of_item[item];
	}
	return true;
}

static enum lj_work work_of(const struct replayer *replayer, const struct instruction *instruction)
{
	enum lj_work work =
		replayer->lj->registers->float_work(replayer->heap.memory, instruction->address);

	for (size_t i = 0; i < instruction->count && !work; i++) {
		const struct op *op = &instruction->ops[i];

		if (op->kind == OP_CALL)
			work = LJ_WORK_CALL;
		else if (op->kind == OP_JUMP && op->condition != IF_ALWAYS)
			work = LJ_WORK_COMPARE;
		else if (op->kind == OP_STORE && op->a.slot != replayer->heap.layout->cpu->sp)
			work = LJ_WORK_STORE;
	}
	return work;
}

/* Moves and loads prepare the next landmark. */
static void find_landmarks(struct replayer *replayer, addr_t mcode, uint32_t start, uint32_t end)
{
	struct instruction instruction = { .next = mcode + start };

	while (instruction.next < mcode + end &&
	       lift(replayer->lj->lifter, replayer->heap.memory, instruction.next, &instruction)) {
		enum lj_work work = work_of(replayer, &instruction);

		replayer->work_us++;
		if (work)
			*VEC_PUSH(replayer->landmarks) =
				(struct landmark){ work, (uint32_t)(instruction.next - mcode) };
	}
}

static bool is_float_arithmetic(const struct lj_step *step)
{
	return step->is_float && step->work >= LJ_WORK_ADD && step->work <= LJ_WORK_DIV;
}

static bool may_call(const struct lj_step *step)
{
	return step->work == LJ_WORK_LIBRARY || step->work == LJ_WORK_NEW;
}

static unsigned cost_at_step(const void *context, size_t item, size_t node, bool again)
{
	const struct replayer *replayer = context;
	const struct lj_step *step = &replayer->steps[replayer->items[node]];
	enum lj_work work = replayer->landmarks.items[item].work;

	switch (work) {
	case LJ_WORK_COMPARE:
		return step->is_guard ? if_again(again, COST_LIKELY) : COST_POSSIBLE;
	case LJ_WORK_STORE:
		return step->is_store ? if_again(again, COST_LIKELY) : COST_POSSIBLE;
	case LJ_WORK_CALL:
		return may_call(step) ? if_again(again, COST_POSSIBLE) : COST_REPEAT;
	default:
		return step->work == work && step->is_float ? if_again(again, COST_REPEAT)
							    : COST_WRONG;
	}
}

static bool place_landmarks(struct replayer *replayer, uint16_t *place_of_landmark)
{
	AUTO(free) struct align_node *nodes = xcalloc(replayer->step_count + 1, sizeof *nodes);
	struct alignment problem = { nodes, 0, replayer->landmarks.count, cost_at_step, replayer };

	for (size_t i = 0; i < replayer->step_count; i++) {
		const struct lj_step *step = &replayer->steps[i];
		size_t n = problem.node_count;

		if (!step->has_code)
			continue;
		replayer->items[n] = (uint16_t)i;
		nodes[n] = (struct align_node){ .starts = !n };
		if (is_float_arithmetic(step) || step->work == LJ_WORK_NEW)
			nodes[n].skip_cost = COST_WRONG;
		else if (step->is_guard || step->is_store)
			nodes[n].skip_cost = COST_LIKELY;
		if (n)
			nodes[n - 1] = (struct align_node){
				{ (uint16_t)n }, 1, nodes[n - 1].skip_cost, UINT8_MAX, n == 1
			};
		problem.node_count++;
	}
	if (!run(replayer, &problem, place_of_landmark))
		return false;
	for (size_t i = 0; i < problem.item_count; i++)
		place_of_landmark[i] =
			replayer->place_of_step[replayer->items[place_of_landmark[i]]];
	return true;
}

static int add_frame(struct lj_replay *replay, struct lj_inlined_frame function, addr_t position,
		     int caller)
{
	struct lj_replay_frame frame = { function, caller };

	frame.frame.position = position;
	for (size_t i = replay->frames.count; i--;) {
		const struct lj_replay_frame *known = &replay->frames.items[i];

		if (known->caller == caller && known->frame.code == frame.frame.code &&
		    known->frame.position == position)
			return (int)i;
	}
	*VEC_PUSH(replay->frames) = frame;
	return (int)replay->frames.count - 1;
}

static int add_stack(struct lj_replay *replay, const struct lj_paths *paths,
		     const struct lj_place *place)
{
	const struct lj_context *chain[LJ_INLINED_MAX];
	size_t depth = 0;
	int frame = -1;

	for (int i = place->context; i >= 0 && depth < LJ_INLINED_MAX;
	     i = paths->contexts.items[i].caller)
		chain[depth++] = &paths->contexts.items[i];
	while (depth--)
		frame = add_frame(replay, chain[depth]->frame,
				  depth ? chain[depth - 1]->call_position : place->position, frame);
	return frame;
}

static void add_spans(struct lj_replay *replay, struct replayer *replayer)
{
	AUTO(free) uint16_t *places = xcalloc(replayer->landmarks.count, sizeof *places);

	if (!place_landmarks(replayer, places))
		return;
	for (size_t i = 0; i < replayer->landmarks.count; i++)
		if (i + 1 == replayer->landmarks.count || places[i] != places[i + 1])
			*VEC_PUSH(replay->spans) = (struct lj_replay_span){
				replayer->landmarks.items[i].end,
				add_stack(replay, &replayer->paths,
					  &replayer->paths.places.items[places[i]]),
			};
}

void lj_replay_init(struct lj_replay *replay, struct luajit *lj, struct lj_heap heap,
		    const struct lj_trace *trace, size_t number, const struct lj_inlined *from,
		    const struct lj_inlined *to)
{
	const struct lj_snapshot *snapshot = &trace->snapshots[number];
	bool last = number + 1 == trace->snapshot_count;
	uint32_t end =
		last ? (uint32_t)(trace->mcode.end - trace->mcode.start) : snapshot[1].offset;
	__attribute__((cleanup(lj_program_deinit))) struct lj_program program = { 0 };
	struct lj_stretch stretch = {
		&program, snapshot->ref, last ? trace->end : snapshot[1].ref, from, to, 0
	};

	*replay = (struct lj_replay){ 0 };
	if (stretch.first_ref < LJ_REF_BIAS || stretch.end_ref > trace->end ||
	    stretch.end_ref <= stretch.first_ref ||
	    stretch.end_ref - stretch.first_ref > REFS_MAX || end < snapshot->offset ||
	    end - snapshot->offset > MACHINE_CODE_MAX)
		return;

	bool is_read = lj_program_init(&program, heap, trace);
	if (!is_read)
		return;

	size_t head = number ? 0 : MIN(stretch.first_ref - LJ_REF_BIAS, REFS_MAX);
	size_t count = head + stretch.end_ref - stretch.first_ref;
	AUTO(free) uint16_t *items = xcalloc(count, sizeof *items);
	AUTO(free) uint16_t *place_of_step = xcalloc(count, sizeof *place_of_step);
	struct replayer replayer = {
		lj,
		heap,
		program.steps + (stretch.first_ref - LJ_REF_BIAS - head),
		count,
		head,
		.items = items,
		.place_of_step = place_of_step,
	};

	replayer.work_us = program.count / STEPS_PER_MICROSECOND;
	if (place_steps(&replayer, &stretch)) {
		find_landmarks(&replayer, trace->mcode.start, snapshot->offset, end);
		add_spans(replay, &replayer);
	}
	budget_spend(&lj->replays, clock_now(), (int64_t)replayer.work_us * NS_PER_US);
	lj_paths_deinit(&replayer.paths);
	free(replayer.landmarks.items);
}

void lj_replay_deinit(struct lj_replay *replay)
{
	free(replay->frames.items);
	free(replay->spans.items);
}

void lj_replay_default(struct lj_replay *replay, const struct lj_inlined *inlined)
{
	int frame = -1;

	if (replay->spans.count)
		return;
	for (size_t i = inlined->count; i--;)
		frame = add_frame(replay, inlined->frames[i], inlined->frames[i].position, frame);
	*VEC_PUSH(replay->spans) = (struct lj_replay_span){ UINT32_MAX, frame };
}

void lj_replay_frames(const struct lj_replay *replay, uint32_t offset, struct lj_inlined *inlined)
{
	size_t span = 0;

	while (span + 1 < replay->spans.count && replay->spans.items[span].end <= offset)
		span++;
	inlined->count = 0;
	for (int i = replay->spans.items[span].leaf; i >= 0; i = replay->frames.items[i].caller)
		inlined->frames[inlined->count++] = replay->frames.items[i].frame;
}
