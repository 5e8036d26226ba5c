#include "remote/luajit/inline/paths.h"

#include "base/hash.h"
#include "remote/luajit/bytecode.h"

enum {
	JUMP_BIAS = 0x8000,
	SCAN_MAX = 2048, /* instructions looked at for a branch, or for what fills a slot */
	SKIP_COST = 1,
	LOST_COST = 12, /* of a path that does not come to the next snapshot */
};

struct builder {
	struct lj_heap heap;
	const struct lj_stretch *stretch;
	struct lj_paths *paths;
	struct cache numbers; /* of places, by context and position */
};

static struct lj_context *context_at(const struct builder *builder, int context)
{
	return &builder->paths->contexts.items[context];
}

static int add_context(struct builder *builder, struct lj_inlined_frame frame, int caller,
		       addr_t call_position)
{
	struct lj_context context = { frame, caller, call_position, { 0 } };

	if (frame.kind == LJ_FRAME_LUA)
		lj_read_proto(builder->heap, frame.code, &context.proto);
	*VEC_PUSH(builder->paths->contexts) = context;
	return (int)builder->paths->contexts.count - 1;
}

static size_t depth_of(const struct builder *builder, int context)
{
	size_t depth = 0;

	for (; context >= 0; context = context_at(builder, context)->caller)
		depth++;
	return depth;
}

/* Whether the next snapshot has this context, at `position`, and the same below it. */
static bool is_in_destination(const struct builder *builder, int context, addr_t position)
{
	const struct lj_inlined *to = builder->stretch->to;
	size_t depth = depth_of(builder, context);

	if (!to || depth > to->count)
		return false;
	for (size_t i = to->count - depth; i < to->count; i++) {
		const struct lj_context *call = context_at(builder, context);

		if (to->frames[i].code != call->frame.code || to->frames[i].position != position)
			return false;
		position = call->call_position;
		context = call->caller;
	}
	return true;
}

static size_t add_place(struct builder *builder, int context, addr_t position)
{
	*VEC_PUSH(builder->paths->places) =
		(struct lj_place){ .context = context, .position = position };
	*VEC_PUSH(builder->paths->nodes) = (struct align_node){ .end_cost = LOST_COST };
	return builder->paths->places.count - 1;
}

/* SIZE_MAX if there is no such instruction, or no room for it. */
static size_t find_place(struct builder *builder, int context, addr_t position)
{
	uint64_t key = hash_word((uint64_t)context << 48, position) | 1;
	const size_t *known = cache_get(&builder->numbers, key);

	if (known)
		return *known;
	if (!range_contains(context_at(builder, context)->proto.bytecode, position) ||
	    builder->paths->places.count >= builder->stretch->places_max)
		return SIZE_MAX;
	return *(size_t *)cache_put(&builder->numbers, key) = add_place(builder, context, position);
}

static void lead_to(struct builder *builder, size_t from, int context, addr_t position)
{
	size_t to = find_place(builder, context, position);
	struct align_node *node = &builder->paths->nodes.items[from];

	if (to != SIZE_MAX && node->next_count < ARRAY_SIZE(node->next))
		node->next[node->next_count++] = (uint16_t)to;
}

static void lead_back(struct builder *builder, size_t from, int context)
{
	const struct lj_context *call = context_at(builder, context);

	while (call->caller >= 0 && context_at(builder, call->caller)->frame.kind != LJ_FRAME_LUA)
		call = context_at(builder, call->caller);
	if (call->caller >= 0)
		lead_to(builder, from, call->caller, call->call_position + LJ_INSTRUCTION);
}

static bool is_tail_call(uint32_t instruction)
{
	return bc_op(instruction) == BC_CALLT || bc_op(instruction) == BC_CALLMT;
}

static void lead_into(struct builder *builder, size_t from, uint32_t instruction, addr_t proto,
		      addr_t closure)
{
	struct lj_place place = builder->paths->places.items[from];
	struct lj_context caller = *context_at(builder, place.context);
	struct lj_inlined_frame frame = { .kind = LJ_FRAME_LUA, .code = proto, .closure = closure };

	if (depth_of(builder, place.context) == LJ_INLINED_MAX)
		return;

	int context = is_tail_call(instruction)
			      ? add_context(builder, frame, caller.caller, caller.call_position)
			      : add_context(builder, frame, place.context, place.position);
	lead_to(builder, from, context, context_at(builder, context)->proto.bytecode.start);
}

static bool writes_slot(uint32_t instruction, unsigned slot)
{
	unsigned op = bc_op(instruction);

	if (op == BC_CALL || op == BC_CALLM || op == BC_VARG || op == BC_ITERC || op == BC_ITERN)
		return bc_a(instruction) <= slot;
	return bc_a(instruction) == slot &&
	       (op == BC_ISTC || op == BC_ISTC + 1 || (op >= BC_MOV && op <= BC_UGET) ||
		(op >= BC_FNEW && op <= BC_TGETR && op != BC_GSET));
}

static bool is_loaded_from(const struct builder *builder, int slot)
{
	for (size_t i = 0; i < builder->stretch->program->callees.count; i++)
		if (builder->stretch->program->callees.items[i].slot == slot)
			return true;
	return false;
}

/* Where a call's function comes from, in the terms of struct lj_callee. */
static struct lj_callee source_of(const struct builder *builder, const struct lj_place *place,
				  unsigned slot)
{
	const struct lj_context *context = context_at(builder, place->context);
	struct lj_callee source = { .slot = -1 };
	addr_t position = place->position;
	struct lj_function function;
	uint32_t instruction;
	uint64_t value;

	for (int i = 0;
	     i < SCAN_MAX && (position -= LJ_INSTRUCTION) > context->proto.bytecode.start &&
	     mem_u32(builder->heap.memory, position, &instruction);
	     i++) {
		unsigned op = bc_op(instruction);

		if (!writes_slot(instruction, slot))
			continue;
		if (op == BC_MOV) {
			slot = bc_d(instruction);
			if (context->caller >= 0 || !is_loaded_from(builder, (int)slot))
				continue;
			source.slot = (int)slot;
		} else if (op == BC_GGET || op == BC_TGETS) {
			source.key = lj_proto_constant(builder->heap, &context->proto,
						       op == BC_GGET ? bc_d(instruction)
								     : bc_c(instruction));
		} else if (op == BC_UGET && context->frame.closure &&
			   lj_read_upvalue(builder->heap, context->frame.closure, bc_d(instruction),
					   &value) &&
			   lj_read_function(builder->heap, lj_value_pointer(builder->heap, value),
					    &function)) {
			source.closure = lj_value_pointer(builder->heap, value);
			source.proto = function.proto;
		}
		break;
	}
	return source;
}

static bool comes_from(const struct lj_callee *callee, const struct lj_callee *source)
{
	return (source->key && callee->key == source->key) ||
	       (source->slot >= 0 && callee->slot == source->slot) ||
	       (source->closure && callee->closure == source->closure) ||
	       (source->proto && callee->proto == source->proto) ||
	       (source->metamethod && callee->metamethod == source->metamethod);
}

/* Two classes may have methods of one name.  Then only a check in this very stretch tells
 * which is called, and without one it is better not to enter either. */
static const struct lj_callee *callee_from(const struct builder *builder,
					   const struct lj_callee *source)
{
	const struct lj_stretch *stretch = builder->stretch;

	for (int nearby = 0; nearby < 2; nearby++) {
		const struct lj_callee *only = NULL;
		bool ambiguous = false;

		for (size_t i = 0; i < stretch->program->callees.count; i++) {
			const struct lj_callee *callee = &stretch->program->callees.items[i];

			if (!comes_from(callee, source) ||
			    (nearby && (callee->guard < stretch->first_ref ||
					callee->guard >= stretch->end_ref)))
				continue;
			ambiguous |= only && only->proto != callee->proto;
			only = callee;
		}
		if (!ambiguous)
			return only;
	}
	return NULL;
}

static bool is_running(const struct builder *builder, int context, addr_t proto)
{
	for (; context >= 0; context = context_at(builder, context)->caller)
		if (context_at(builder, context)->frame.code == proto)
			return true;
	return false;
}

/* Enters the function that the next snapshot has on top of this place, if it has one. */
static bool follow_destination(struct builder *builder, size_t number, uint32_t instruction)
{
	const struct lj_place *place = &builder->paths->places.items[number];
	const struct lj_inlined *to = builder->stretch->to;
	size_t depth = depth_of(builder, place->context);

	if (!is_in_destination(builder, place->context, place->position))
		return false;
	if (depth == to->count) {
		builder->paths->nodes.items[number].end_cost = 0;
	} else {
		const struct lj_inlined_frame *callee = &to->frames[to->count - depth - 1];

		builder->paths->places.items[number].subject = callee->code;
		if (callee->kind == LJ_FRAME_LUA)
			lead_into(builder, number, instruction, callee->code, callee->closure);
		else
			builder->paths->nodes.items[number].end_cost = 0;
	}
	return true;
}

static void follow_call(struct builder *builder, size_t number, uint32_t instruction)
{
	struct lj_place *place = &builder->paths->places.items[number];
	struct lj_callee source = source_of(builder, place, bc_a(instruction));
	const struct lj_callee *callee =
		bc_op(instruction) == BC_ITERC ? NULL : callee_from(builder, &source);

	/* The trace has every function that it calls, so this branch is not its own. */
	if (source.closure && !callee)
		return;
	if (callee && callee->proto && !is_running(builder, place->context, callee->proto)) {
		place->subject = callee->proto;
		lead_into(builder, number, instruction, callee->proto,
			  source.closure ? source.closure : callee->closure);
		return;
	}
	place->opaque = true;
	place->may_be_foreign = !callee;
	if (is_tail_call(instruction))
		lead_back(builder, number, place->context);
	else
		lead_to(builder, number, place->context, place->position + LJ_INSTRUCTION);
}

static addr_t jump_target(addr_t position, uint32_t instruction)
{
	return position + ((addr_t)bc_d(instruction) + 1 - JUMP_BIAS) * LJ_INSTRUCTION;
}

static enum lj_work work_of(uint32_t instruction)
{
	static const enum lj_work arithmetic[] = { LJ_WORK_ADD, LJ_WORK_SUB, LJ_WORK_MUL,
						   LJ_WORK_DIV, LJ_WORK_LIBRARY };
	unsigned op = bc_op(instruction);

	if (op < BC_ISTC || (op >= BC_FORI && op < BC_ITERL))
		return LJ_WORK_COMPARE;
	if (op >= BC_ADDVN && op < BC_POW)
		return arithmetic[(op - BC_ADDVN) % ARRAY_SIZE(arithmetic)];
	if (op >= BC_UGET && op < BC_UCLO)
		return LJ_WORK_UPVALUE;
	if (op == BC_GGET || op == BC_GSET || op == BC_TGETS || op == BC_TSETS)
		return LJ_WORK_FIELD;
	if (op >= BC_TGETV && op <= BC_TSETR)
		return LJ_WORK_INDEX;
	if (op >= BC_CALLM && op <= BC_ITERC)
		return LJ_WORK_CALL;
	if (op == BC_TNEW || op == BC_TDUP)
		return LJ_WORK_NEW;
	if (op == BC_LEN || op == BC_POW || op == BC_CAT || op == BC_ITERN)
		return LJ_WORK_LIBRARY;
	return op == BC_UNM ? LJ_WORK_NEGATE : LJ_WORK_NONE;
}

static void describe(struct builder *builder, size_t number, uint32_t instruction)
{
	struct lj_place *place = &builder->paths->places.items[number];
	unsigned op = bc_op(instruction);

	place->work = work_of(instruction);
	place->opaque = place->work == LJ_WORK_LIBRARY || (op >= BC_FORI && op < BC_ITERL);
	if (place->work == LJ_WORK_FIELD)
		place->subject = lj_proto_constant(
			builder->heap, &context_at(builder, place->context)->proto,
			op <= BC_GSET ? bc_d(instruction) : bc_c(instruction));

	/* Upvalues and callees are mostly constants by now, and leave no IR. */
	if (place->work && place->work != LJ_WORK_UPVALUE && place->work != LJ_WORK_CALL)
		builder->paths->nodes.items[number].skip_cost = SKIP_COST;
}

/* Arithmetic may be on numbers, or go to a metamethod that the trace has looked up. */
static void follow_metamethod(struct builder *builder, size_t number, uint32_t instruction)
{
	const struct lj_place *place = &builder->paths->places.items[number];
	const struct lj_callee source = { .slot = -1, .metamethod = place->work };
	const struct lj_callee *callee = place->work >= LJ_WORK_ADD && place->work <= LJ_WORK_NEGATE
						 ? callee_from(builder, &source)
						 : NULL;

	if (callee && callee->proto && !is_running(builder, place->context, callee->proto))
		lead_into(builder, number, instruction, callee->proto, callee->closure);
}

static void follow(struct builder *builder, size_t number)
{
	struct lj_place place = builder->paths->places.items[number];
	addr_t next = place.position + LJ_INSTRUCTION;
	uint32_t instruction;

	if (!mem_u32(builder->heap.memory, place.position, &instruction))
		return;
	describe(builder, number, instruction);
	if (!builder->paths->nodes.items[number].starts &&
	    follow_destination(builder, number, instruction))
		return;

	unsigned op = bc_op(instruction);
	if (op >= BC_CALLM && op <= BC_ITERC) {
		follow_call(builder, number, instruction);
	} else if (op >= BC_RETM && op <= BC_RET1) {
		lead_back(builder, number, place.context);
	} else if (op == BC_JMP || op == BC_UCLO || op == BC_ISNEXT) {
		lead_to(builder, number, place.context, jump_target(place.position, instruction));
	} else {
		lead_to(builder, number, place.context, next);
		if (op < BC_ISTYPE) /* it passes over the jump that follows, or not */
			lead_to(builder, number, place.context, next + LJ_INSTRUCTION);
		else if (op >= BC_FORI && op < BC_LOOP && op != BC_JFORL && op != BC_JITERL)
			lead_to(builder, number, place.context,
				jump_target(place.position, instruction));
		follow_metamethod(builder, number, instruction);
	}
}

/* A snapshot for a branch has the side that the trace does not take.  Starts at each
 * branch with a side at `pc`, and goes the other way. */
static void start_at_branches(struct builder *builder, int context, addr_t pc)
{
	struct addr_range bytecode = context_at(builder, context)->proto.bytecode;
	addr_t reach = (addr_t)SCAN_MAX / 2 * LJ_INSTRUCTION;
	uint32_t previous = BC_JMP, instruction;

	for (addr_t at = pc - bytecode.start > reach ? pc - reach : bytecode.start;
	     at < bytecode.end && at < pc + reach &&
	     mem_u32(builder->heap.memory, at, &instruction);
	     at += LJ_INSTRUCTION, previous = instruction) {
		bool is_loop = bc_op(instruction) == BC_FORI || bc_op(instruction) == BC_JFORI;
		addr_t onward = at + LJ_INSTRUCTION, away = jump_target(at, instruction);

		if ((!is_loop && bc_op(previous) >= BC_ISTC) || (pc != onward && pc != away))
			continue;

		size_t number = add_place(builder, context, is_loop ? at : at - LJ_INSTRUCTION);
		describe(builder, number, is_loop ? instruction : previous);
		builder->paths->nodes.items[number].starts = true;
		lead_to(builder, number, context, pc == onward ? away : onward);
	}
}

static void start(struct builder *builder)
{
	const struct lj_stretch *stretch = builder->stretch;
	const struct lj_inlined *from = stretch->from;
	int context = -1;

	for (size_t i = from->count; i--;)
		context = add_context(builder, from->frames[i], context,
				      i + 1 < from->count ? from->frames[i + 1].position : 0);
	if (!range_contains(context_at(builder, context)->proto.bytecode, from->frames[0].position))
		return;
	start_at_branches(builder, context, from->frames[0].position);
	if (builder->paths->places.count &&
	    stretch->program->steps[stretch->first_ref - LJ_REF_BIAS].is_comparison)
		return;

	/* A place of its own, since a loop comes back to where it started. */
	size_t number = add_place(builder, context, from->frames[0].position);
	builder->paths->nodes.items[number].starts = true;
	follow(builder, number);
}

/* Numbers the places from the end, each after those it leads to.  An edge that closes a
 * loop is left pointing backwards. */
static void number_places(const struct lj_paths *paths, uint16_t *numbers)
{
	size_t count = paths->places.count, unused = count, depth = 0;
	AUTO(free) uint16_t *stack = xcalloc(count, sizeof *stack);
	AUTO(free) uint8_t *visits = xcalloc(count, sizeof *visits); /* 1 + edges followed */

	for (size_t root = 0; root < count; root++) {
		if (!visits[root]) {
			visits[root] = 1;
			stack[depth++] = (uint16_t)root;
		}
		while (depth) {
			uint16_t top = stack[depth - 1];
			const struct align_node *node = &paths->nodes.items[top];

			if (visits[top] > node->next_count) {
				numbers[stack[--depth]] = (uint16_t)--unused;
				continue;
			}

			uint16_t next = node->next[visits[top]++ - 1];
			if (!visits[next]) {
				visits[next] = 1;
				stack[depth++] = next;
			}
		}
	}
}

static void sort_places(struct lj_paths *paths)
{
	size_t count = paths->places.count;
	AUTO(free) uint16_t *numbers = xcalloc(count, sizeof *numbers);
	AUTO(free) struct lj_place *places = xmemdup(paths->places.items, count * sizeof *places);
	AUTO(free) struct align_node *nodes = xmemdup(paths->nodes.items, count * sizeof *nodes);

	number_places(paths, numbers);
	for (size_t old = 0; old < count; old++) {
		struct align_node *node = &paths->nodes.items[numbers[old]];

		paths->places.items[numbers[old]] = places[old];
		*node = nodes[old];
		node->next_count = 0;
		for (size_t i = 0; i < nodes[old].next_count; i++)
			if (numbers[nodes[old].next[i]] > numbers[old])
				node->next[node->next_count++] = numbers[nodes[old].next[i]];
	}
}

void lj_paths_init(struct lj_paths *paths, struct lj_heap heap, const struct lj_stretch *stretch)
{
	struct builder builder = { heap, stretch, paths,
				   CACHE_OF(size_t, stretch->places_max + 1, NULL) };

	*paths = (struct lj_paths){ 0 };
	start(&builder);
	for (size_t number = 0; number < paths->places.count; number++)
		if (!paths->nodes.items[number].starts)
			follow(&builder, number);
	cache_clear(&builder.numbers);
	if (paths->places.count)
		sort_places(paths);
}

void lj_paths_deinit(struct lj_paths *paths)
{
	free(paths->contexts.items);
	free(paths->places.items);
	free(paths->nodes.items);
}
