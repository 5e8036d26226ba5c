/* walk.c - pairing frames of luaV_execute with the calls that each is running.
 *
 * One luaV_execute runs a Lua function and all the Lua functions below it, up
 * to the next C function or metamethod.  Pairing goes from the leaf, since a
 * resumed coroutine has older calls whose native frames are gone. */
#include "extract/elf/cfi.h"
#include "remote/puc/vm.h"

static bool is_in(const struct puc *puc, const struct native_frame *frame, enum lua_field function)
{
	const int64_t *value = puc->vm.layout.value;

	return frame->module == puc->vm.module &&
	       range_contains((struct addr_range){ value[function], value[function + 1] },
			      native_frame_address(frame) - frame->module->bias);
}

static struct puc_cursor *cursor_for(struct puc *puc, struct puc_heap heap, addr_t state)
{
	for (size_t i = 0; i < puc->cursors.count; i++)
		if (puc->cursors.items[i].state == state)
			return &puc->cursors.items[i];

	struct puc_cursor *cursor = VEC_PUSH(puc->cursors);
	*cursor = (struct puc_cursor){ .state = state, .call = puc_first_call(heap, state) };
	return cursor;
}

/* The first frame of `frames` that belongs to a C function; `frames.end` if it left none. */
static size_t find_native(const struct walk *walk, addr_t function, struct addr_range frames)
{
	const struct mapping *mapping = space_mapping_at(walk->in.space, function);
	const struct module *module = mapping ? mapping->module : NULL;
	struct addr_range code;

	if (!module || !cfi_is_loaded(module->image) ||
	    !cfi_function_at(module->image, function - module->bias, &code))
		return frames.end;
	while (frames.start < frames.end &&
	       !range_contains(code, native_frame_address(&walk->native.items[frames.start]) -
					     module->bias))
		frames.start++;
	return frames.start;
}

/* In 5.1, 5.4 and 5.5 the loop saves its position only when it must.  The live one is in
 * a register; if two are that close, the one that has been so most often is taken. */
static addr_t live_position(struct puc *puc, const struct walk *walk,
			    const struct native_frame *execute, const struct puc_proto *proto)
{
	uint32_t *votes = puc->position_votes;
	int best = -1;
	addr_t value;

	for (int number = 0; number < REG_COUNT; number++) {
		if (!regs_get(&execute->regs, number, &value) || !puc_proto_holds(proto, value))
			continue;
		votes[number] += 1 + (walk->in.space->cpu->callee_saved >> number & 1);
		if (best < 0 || votes[number] > votes[best])
			best = number;
	}
	return best < 0 ? 0 : execute->regs.value[best];
}

/* A call or return rewrites the innermost CallInfo piece by piece. */
static bool settle_leaf(struct puc *puc, const struct walk *walk, size_t execute,
			struct script_frame *frame)
{
	const struct native_frame *native = &walk->native.items[execute];
	struct puc_heap heap = puc_heap_in(puc, walk->in.memory);
	struct puc_proto proto;

	if (!puc_read_proto(heap, frame->code, &proto) || !puc_proto_holds(&proto, frame->position))
		return false;
	if (puc_minor(heap) == 2 || puc_minor(heap) == 3)
		return true;

	addr_t live = live_position(puc, walk, native, &proto);
	/* Better no line than a stale one. */
	if (live || (native->interrupted && frame->position != proto.code.start))
		frame->position = live;
	return true;
}

/* The calls that one luaV_execute runs, and the native frames that they span. */
struct activation {
	struct puc *puc;
	struct walk *walk;
	struct puc_cursor *cursor;
	size_t leaf, execute;
	bool collects; /* the collector is among those frames */
};

/* 5.2 steps the collector between pushing a Lua call and beginning it.  That lasts too long to
 * wait for, and all of the collector's time would be lost. */
static bool skip_pending_call(struct activation *activation, struct puc_call *call)
{
	struct puc_heap heap = puc_heap_in(activation->puc, activation->walk->in.memory);
	struct puc_cursor *cursor = activation->cursor;
	struct puc_proto proto;

	if (!activation->collects || call->frame.kind != PUC_FRAME_LUA || !call->caller ||
	    !puc_read_proto(heap, call->frame.code, &proto) ||
	    call->frame.position != proto.code.start)
		return true;
	cursor->call = call->caller;
	return puc_read_call(heap, cursor->state, cursor->call, call);
}

/* A C function that C called, as in pcall(string.rep), stands above its own native frame.
 * Without one it has no known place, and is left out. */
static enum walk_status add_c_calls(struct activation *activation, struct puc_call *call)
{
	struct puc_heap heap = puc_heap_in(activation->puc, activation->walk->in.memory);
	struct puc_cursor *cursor = activation->cursor;
	struct puc_call caller;

	for (size_t left = activation->walk->in.max_depth; call->frame.kind == PUC_FRAME_C;
	     *call = caller) {
		if (!left--)
			return WALK_TOO_DEEP;
		if (!call->caller || !puc_read_call(heap, cursor->state, call->caller, &caller))
			return WALK_VM_IN_TRANSITION;

		cursor->call = call->caller;
		cursor->started = true;

		size_t anchor = activation->execute;
		if (caller.frame.kind == PUC_FRAME_C)
			anchor = find_native(activation->walk, call->frame.code,
					     (struct addr_range){ activation->leaf, anchor }) +
				 1;
		if (anchor > activation->execute)
			continue;
		activation->leaf = anchor;
		walk_add_run(activation->walk, &activation->puc->vm, anchor, VM_NATIVE);
		if (!walk_add_frame(activation->walk, call->frame))
			return WALK_TOO_DEEP;
	}
	return WALK_OK;
}

static enum walk_status add_activation(struct activation *activation)
{
	struct puc_heap heap = puc_heap_in(activation->puc, activation->walk->in.memory);
	struct puc_cursor *cursor = activation->cursor;
	struct puc_call call, caller;

	if (!puc_read_call(heap, cursor->state, cursor->call, &call) ||
	    !skip_pending_call(activation, &call))
		return WALK_VM_IN_TRANSITION;

	enum walk_status status = add_c_calls(activation, &call);
	if (status != WALK_OK)
		return status;
	if (!cursor->started &&
	    (!settle_leaf(activation->puc, activation->walk, activation->execute, &call.frame) ||
	     puc_call_is_moving(heap, cursor->state, &call)))
		return WALK_VM_IN_TRANSITION;
	cursor->started = true;
	cursor->execute = activation->execute;
	cursor->last_call = cursor->call;

	walk_add_run(activation->walk, &activation->puc->vm, activation->execute, VM_INTERPRETER);
	for (;; call = caller) {
		if (!walk_add_frame(activation->walk, call.frame))
			return WALK_TOO_DEEP;
		if (call.caller && !puc_read_call(heap, cursor->state, call.caller, &caller))
			return WALK_VM_IN_TRANSITION;

		bool is_entry = puc_call_is_entry(heap, cursor->call, call.caller ? &caller : NULL);
		cursor->call = call.caller;
		if (is_entry)
			return WALK_OK;
	}
}

/* What lies below a state's last luaV_execute: C functions that the host called, and in a
 * coroutine, calls that a yield cut through. */
static enum walk_status add_rest(struct puc *puc, struct walk *walk, struct puc_cursor *cursor)
{
	struct puc_heap heap = puc_heap_in(puc, walk->in.memory);
	size_t anchor = cursor->execute;
	struct puc_call call;

	for (; cursor->call; cursor->call = call.caller) {
		if (!puc_read_call(heap, cursor->state, cursor->call, &call))
			return WALK_VM_IN_TRANSITION;
		/* Or is it a call so new that its luaV_execute has not begun? */
		if (call.frame.kind == PUC_FRAME_LUA &&
		    (puc_minor(heap) == 1 || anchor != cursor->execute ||
		     !puc_frame_holds(walk, cursor->execute, cursor->last_call)))
			return WALK_VM_IN_TRANSITION;

		if (call.frame.kind == PUC_FRAME_C) {
			size_t end = anchor + 1;

			while (end < walk->native.count &&
			       !is_in(puc, &walk->native.items[end], LUA_EXECUTE))
				end++;

			size_t own = find_native(walk, call.frame.code,
						 (struct addr_range){ anchor, end });
			if (own + 1 < walk->native.count && own < end)
				anchor = own + 1;
		}
		walk_add_run(walk, &puc->vm, anchor, VM_NATIVE);
		if (!walk_add_frame(walk, call.frame))
			return WALK_TOO_DEEP;
	}
	return WALK_OK;
}

static enum walk_status add_execute(struct activation *activation)
{
	struct puc *puc = activation->puc;
	struct walk *walk = activation->walk;
	struct native_frame *frame = &walk->native.items[activation->execute];
	addr_t state = puc_find_state(puc, walk, activation->execute);

	if (!state && !puc_knows_registers(walk, frame))
		return WALK_UNKNOWN_REGISTER;
	if (!puc->validated) {
		puc_examine(puc, walk->in.memory, state);
		return WALK_UNPREPARED;
	}
	if (!state)
		return WALK_VM_IN_TRANSITION;
	frame->plumbing = true;
	activation->cursor = cursor_for(puc, puc_heap_in(puc, walk->in.memory), state);
	return add_activation(activation);
}

/* A full collection takes no step, but only lua_gc() and a lack of memory start one. */
static bool begins_collector(const struct puc *puc, const struct walk *walk, size_t index)
{
	const struct native_frame *frame = &walk->native.items[index];

	return index + 1 < walk->native.count &&
	       (is_in(puc, frame, LUA_COLLECT) || (index && is_in(puc, frame, LUA_GC)));
}

enum walk_status puc_walk(struct vm *vm, struct walk *walk)
{
	struct puc *puc = puc_of(vm);
	struct activation activation = { .puc = puc, .walk = walk };
	enum walk_status status = WALK_OK;

	puc->cursors.count = 0;
	for (size_t i = 0; status == WALK_OK && i < walk->native.count; i++) {
		if (!activation.collects && begins_collector(puc, walk, i)) {
			walk_add_run(walk, vm, i + 1, VM_GC);
			walk_add_frame(walk, (struct script_frame){ .marker = MARKER_GC });
			activation.collects = true;
		} else if (is_in(puc, &walk->native.items[i], LUA_EXECUTE)) {
			activation.execute = i;
			status = add_execute(&activation);
			activation.leaf = i + 1;
			activation.collects = false;
		}
	}
	for (size_t i = 0;
	     status == WALK_OK && walk->native_status == WALK_OK && i < puc->cursors.count; i++)
		status = add_rest(puc, walk, &puc->cursors.items[i]);
	if (puc->validated)
		lua_codes_pin(&puc->codes, walk);
	return status;
}
