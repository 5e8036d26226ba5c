/* walk.c - the Lua frames that each entry from C owns.
 *
 * The interpreter keeps its base and PC in registers and changes them one at a time, so a
 * pair is believed only if it fits together, and a walk only if every link does. */
#include <sys/param.h>

#include "remote/luajit/bytecode.h"
#include "remote/luajit/vm.h"

enum {
	CALL_SITES_MAX = 16384,
	PREFETCH_MAX = 256 << 10,
	CONTINUATION_CALLBACK = 1,
	STATES_AFTER_GC = 4, /* exit, record, optimize, assemble */
};

/* Knowing these, a walk touches none of the heap for most callers. */
struct call_site {
	addr_t closure, proto;
	uint32_t distance; /* from the callee's base down to the caller's */
};

struct cache lj_call_site_cache(void)
{
	return CACHE_OF(struct call_site, CALL_SITES_MAX, NULL);
}

struct walker {
	struct luajit *lj;
	struct walk *walk;
	struct lj_heap heap;
	struct lj_entry *entry;
	const struct regs *regs;
	bool interrupted;
	addr_t header_size; /* of the function and the link below a base */
};

/* One frame on the Lua stack. */
struct level {
	addr_t base, closure;
	uint64_t link;
	bool shown; /* not a dummy, nor a frame whose function has given way to results */
	struct script_frame frame;
	struct addr_range bytecode;
};

static bool read_slots(const struct walker *walker, addr_t base, struct level *level)
{
	const struct lj_thread *thread = &walker->entry->thread;
	uint64_t slots[2];

	if (base % LJ_SLOT || base < thread->stack + walker->header_size ||
	    base > thread->stack_end ||
	    !mem_read(walker->heap.memory, base - walker->header_size, slots, walker->header_size))
		return false;
	*level = (struct level){
		.base = base,
		.closure = lj_value_pointer(walker->heap, slots[0]),
		.link = lj_is_gc64(walker->heap) ? slots[1] : slots[0] >> 32,
	};
	level->frame.detail[LUA_DETAIL_CLOSURE] = level->closure;
	level->frame.detail[LUA_DETAIL_BASE] = base;
	return true;
}

static bool read_callee(const struct walker *walker, struct level *level)
{
	struct lj_function function;
	struct lj_proto proto;

	if (!lj_read_function(walker->heap, level->closure, &function) ||
	    !lj_describe_function(walker->heap, level->closure, &function, &level->frame))
		return false;
	level->bytecode =
		(struct addr_range){ function.bytecode, function.bytecode + LJ_INSTRUCTION };
	if (function.proto) {
		if (!lj_read_proto(walker->heap, function.proto, &proto))
			return false;
		level->bytecode = proto.bytecode;
	}
	level->shown = true;
	return true;
}

static bool read_level(const struct walker *walker, addr_t base, struct level *level)
{
	return read_slots(walker, base, level) &&
	       (level->closure == walker->entry->thread.address || read_callee(walker, level));
}

/* Takes `pc`, the next instruction, if it is in the level's function. */
static bool set_position(struct level *level, addr_t pc)
{
	pc &= ~(addr_t)1; /* marks a hot call */
	if (!level->shown || pc % LJ_INSTRUCTION || pc < level->bytecode.start ||
	    pc > level->bytecode.end)
		return false;
	level->frame.position = pc == level->bytecode.start ? pc : pc - LJ_INSTRUCTION;
	return true;
}

static bool read_known_caller(const struct walker *walker, addr_t base, addr_t pc,
			      struct level *caller)
{
	struct call_site *site = cache_get(&walker->lj->call_sites, pc);
	struct lj_function function;

	if (!site || !lua_codes_is_settled(&walker->lj->codes, site->proto) ||
	    !read_slots(walker, base - site->distance, caller))
		return false;
	if (caller->closure != site->closure &&
	    (!lj_read_function(walker->heap, caller->closure, &function) ||
	     function.proto != site->proto))
		return false;
	site->closure = caller->closure;
	caller->shown = true;
	caller->frame.code = site->proto;
	caller->frame.position = pc - LJ_INSTRUCTION;
	return true;
}

/* The frame that will go on at `pc` when the one at `base` returns. */
static bool read_caller(const struct walker *walker, addr_t base, addr_t pc, struct level *caller)
{
	uint32_t call;

	if (read_known_caller(walker, base, pc, caller))
		return true;
	if (link_type(pc) != LINK_LUA ||
	    !mem_u32(walker->heap.memory, pc - LJ_INSTRUCTION, &call) ||
	    bc_op(call) < BC_NEVER_PATCHED)
		return false;

	uint32_t distance = bc_a(call) * LJ_SLOT + (uint32_t)walker->header_size;
	if (!read_level(walker, base - distance, caller) || caller->frame.kind != LJ_FRAME_LUA ||
	    !set_position(caller, pc))
		return false;
	*(struct call_site *)cache_put(&walker->lj->call_sites, pc) =
		(struct call_site){ caller->closure, caller->frame.code, distance };
	return true;
}

/* Whether `base` and `pc` show a state that the interpreter passes through. */
static bool fit_together(const struct walker *walker, addr_t base, addr_t pc, struct level *top)
{
	struct level caller;

	if (!read_slots(walker, base, top))
		return false;
	if (read_callee(walker, top) && set_position(top, pc))
		return true;

	/* A builtin holds its link in the PC, and so does any function that is returning. */
	if (top->shown && top->frame.kind != LJ_FRAME_LUA && top->link == pc)
		return true;
	if (link_type(pc) != LINK_LUA) {
		top->shown = false;
		return top->link == pc;
	}

	/* In a call or a return, the base is the callee's while the PC is the caller's. */
	if (!read_caller(walker, base, pc, &caller))
		return false;
	*top = caller;
	return true;
}

/* Once the interpreter has called out, its PC is in a register or in the C frame. */
static bool read_waiting_level(const struct walker *walker, addr_t base, struct level *top)
{
	struct lj_heap heap = walker->heap;
	addr_t pc;

	if (!read_level(walker, base, top))
		return false;
	if (walker->entry->exiting || !regs_get(walker->regs, walker->lj->registers->pc, &pc) ||
	    !set_position(top, pc))
		set_position(top, lj_read_ref(heap, walker->entry->cframe +
							    lj_offset(heap, LJ_CFRAME_PC)));
	return true;
}

static bool find_top_in_registers(const struct walker *walker, struct level *top)
{
	const struct luajit_cpu *registers = walker->lj->registers;
	addr_t pc, base = 0, kept;

	if (!regs_get(walker->regs, registers->pc, &pc))
		return false;
	if (regs_get(walker->regs, registers->base, &base) && fit_together(walker, base, pc, top))
		return true;

	/* Builtins that run in the interpreter use the PC's register for other things. */
	if (read_level(walker, base, top) && top->shown && top->frame.kind == LJ_FRAME_BUILTIN)
		return true;
	if (regs_get(walker->regs, registers->kept_base, &kept) &&
	    fit_together(walker, kept, pc, top))
		return true;

	/* Just before or after a call out, the base is in the thread alone. */
	return walker->interrupted && !read_slots(walker, base, top) &&
	       fit_together(walker, walker->entry->thread.base, pc, top);
}

static bool find_top(const struct walker *walker, const struct lj_entry *inner, struct level *top)
{
	const struct lj_entry *entry = walker->entry;
	struct lj_heap heap = walker->heap;

	if (inner)
		return read_waiting_level(walker, inner->base_below, top);
	if (entry->in_trace || (entry->exiting && walker->interrupted)) {
		addr_t base = lj_read_ref(heap, entry->thread.g + lj_offset(heap, LJ_G_JIT_BASE));
		bool found = (entry->exiting && find_top_in_registers(walker, top)) ||
			     read_level(walker, base ? base : entry->thread.base, top);

		top->frame.compiled = entry->in_trace;
		return found;
	}
	if (!entry->exiting && find_top_in_registers(walker, top))
		return true;
	return !walker->interrupted && read_waiting_level(walker, entry->thread.base, top);
}

/* Below a continuation's frame stand what to do with its result, and the caller's PC. */
static bool read_continuation(const struct walker *walker, addr_t base, uint64_t *action,
			      addr_t *pc)
{
	struct level slots;

	if (!read_slots(walker, base - walker->header_size, &slots))
		return false;
	*action = slots.closure;
	*pc = slots.link;
	return true;
}

static bool is_protected_finalizer(const struct walker *walker)
{
	struct lj_heap heap = walker->heap;
	addr_t cframe = walker->entry->cframe;
	uint32_t results, handler;

	/* Only the collector makes a protected call for no results with this handler. */
	return mem_u32(heap.memory, cframe + lj_offset(heap, LJ_CFRAME_NRES), &results) &&
	       mem_u32(heap.memory, cframe + lj_offset(heap, LJ_CFRAME_ERRFUNC), &handler) &&
	       results == 1 && handler == UINT32_MAX;
}

static bool goes_to_c(enum link_type type)
{
	return type == LINK_C || type == LINK_PROTECTED_C;
}

/* Moves to the caller, or sets entry->base_below if that is C. */
static bool descend(const struct walker *walker, struct level *level)
{
	if (link_type(level->link) == LINK_VARARG &&
	    (!link_distance(level->link) ||
	     !read_slots(walker, level->base - link_distance(level->link), level)))
		return false;

	enum link_type type = link_type(level->link);
	addr_t base = level->base, below = base - link_distance(level->link), pc = 0;
	uint64_t action = 0;

	if (type == LINK_LUA)
		return read_caller(walker, base, level->link, level);
	if (type == LINK_VARARG || below >= base || below < walker->entry->thread.stack ||
	    (type == LINK_CONTINUATION && !read_continuation(walker, base, &action, &pc)))
		return false;
	if (goes_to_c(type) || action == CONTINUATION_CALLBACK) {
		walker->entry->base_below = below;
		walker->entry->finalizer =
			type == LINK_PROTECTED_C && is_protected_finalizer(walker);
		return true;
	}
	if (!read_level(walker, below, level))
		return false;
	if (type == LINK_CONTINUATION)
		return set_position(level, pc) || level->frame.kind != LJ_FRAME_LUA;
	return level->frame.kind == LJ_FRAME_BUILTIN;
}

static enum vm_state innermost_state(const struct walker *walker)
{
	const struct lj_entry *entry = walker->entry;
	const int64_t *value = walker->heap.layout->value;
	uint32_t vmstate = 0;

	if (!entry->cframe)
		return VM_NATIVE;
	/* vmstate lags: it says "recording" of all the interpreter does meanwhile. */
	if (walker->interrupted)
		return entry->in_trace || entry->exiting ? VM_JIT : VM_INTERPRETER;
	mem_u32(walker->heap.memory, entry->thread.g + (addr_t)value[LJ_G_VMSTATE], &vmstate);

	int64_t state = ~(int64_t)(int32_t)vmstate;
	if (state == value[LJ_STATE_GC])
		return VM_GC;
	if (entry->in_trace || (entry->exiting && state <= value[LJ_STATE_EXIT]))
		return VM_JIT;
	/* Tarantool's fork restores any old number after an FFI callback. */
	if (state < 0 || state > value[LJ_STATE_GC] + STATES_AFTER_GC)
		return VM_NATIVE;
	if (state > value[LJ_STATE_GC])
		return VM_COMPILER;
	return state == value[LJ_STATE_C] ? VM_NATIVE : VM_INTERPRETER;
}

/* `callee` is the nearest entry towards the leaf that has frames. */
static bool begin_run(const struct walker *walker, const struct lj_entry *callee)
{
	static const char *const markers[VM_STATE_COUNT] = {
		[VM_GC] = MARKER_GC,
		[VM_COMPILER] = MARKER_JIT_COMPILER,
	};
	enum vm_state state = VM_NATIVE;

	if (!callee || callee->thread.g != walker->entry->thread.g)
		state = innermost_state(walker);
	else if (callee->finalizer)
		state = VM_GC;
	walker->entry->has_run = true;
	walker->entry->run = walker->walk->runs.count;
	walk_add_run(walker->walk, &walker->lj->vm, walker->entry->anchor, state);

	const char *marker = markers[state];
	if (walker->lj->gap_anchor && walker->entry->anchor == walker->lj->gap_anchor)
		marker = "[frames that cannot be unwound]";
	else if (state == VM_INTERPRETER && walker->entry->anchor == ANCHOR_ROOT)
		marker = "[interpreter, position unknown]";
	return !marker || walk_add_frame(walker->walk, (struct script_frame){ .marker = marker });
}

/* lua_cpcall, the parser and the compiler push a C frame only to catch errors. */
static bool owns_frames(struct lj_heap heap, const struct lj_entry *entry)
{
	uint32_t results;

	return mem_u32(heap.memory, entry->cframe + lj_offset(heap, LJ_CFRAME_NRES), &results) &&
	       (int32_t)results >= 0;
}

/* The nearest walked entry towards the leaf: of the same Lua thread, or of any. */
static const struct lj_entry *inner_entry(const struct walker *walker, bool same_thread)
{
	for (const struct lj_entry *inner = walker->entry; inner-- > walker->lj->entries.items;)
		if (inner->base_below &&
		    (!same_thread || inner->thread.address == walker->entry->thread.address))
			return inner;
	return NULL;
}

/* Such as a host's own main function under lua_cpcall.  Its native frame says it all. */
static bool is_c_called_from_c(const struct level *level)
{
	return level->frame.kind == LJ_FRAME_C && goes_to_c(link_type(level->link));
}

static enum walk_status walk_entry(const struct walker *walker)
{
	const struct lj_thread *thread = &walker->entry->thread;
	const struct lj_entry *inner = inner_entry(walker, true);
	struct level level;

	if (!find_top(walker, inner, &level))
		return WALK_VM_IN_TRANSITION;
	if (!inner) {
		addr_t size = MIN(level.base - thread->stack, (addr_t)PREFETCH_MAX);

		mem_prefetch(walker->heap.memory,
			     (struct addr_range){ level.base - size, level.base });
	}
	/* With no registers, the base is that of the last call out, which may have returned. */
	if (walker->entry->anchor == ANCHOR_ROOT && !inner_entry(walker, false) &&
	    innermost_state(walker) == VM_INTERPRETER && level.frame.kind != LJ_FRAME_LUA)
		level.shown = false;
	if (!begin_run(walker, inner_entry(walker, false)))
		return WALK_TOO_DEEP;
	while (!walker->entry->base_below) {
		if (level.base == thread->stack + walker->header_size)
			return WALK_VM_IN_TRANSITION;
		if (level.shown && !is_c_called_from_c(&level) &&
		    !walk_add_frame(walker->walk, level.frame))
			return WALK_TOO_DEEP;
		if (!descend(walker, &level))
			return WALK_VM_IN_TRANSITION;
	}
	return WALK_OK;
}

static addr_t header_size_in(struct lj_heap heap)
{
	return lj_is_gc64(heap) ? 2 * LJ_SLOT : LJ_SLOT;
}

size_t lj_list_frames(struct luajit *lj, struct memory *memory, addr_t thread,
		      struct script_frame *frames, size_t most)
{
	struct lj_heap heap = lj_heap_in(lj, memory);
	struct lj_entry entry = { 0 };
	struct walker walker = { lj, NULL, heap, &entry, .header_size = header_size_in(heap) };
	struct level level;
	size_t count = 0;
	bool readable = lj_read_thread(heap, thread, &entry.thread) &&
			read_level(&walker, entry.thread.base, &level);

	for (; readable && count < most; entry.base_below = 0) {
		frames[count++] = level.frame;
		readable = descend(&walker, &level) &&
			   (!entry.base_below || read_level(&walker, entry.base_below, &level));
	}
	return count;
}

static enum walk_status walk_entries(struct luajit *lj, struct walk *walk)
{
	static const struct regs no_regs;
	struct walker walker = { lj, walk, lj_heap_in(lj, walk->in.memory), .regs = &no_regs };
	enum walk_status status = WALK_OK;

	walker.header_size = header_size_in(walker.heap);
	for (size_t i = 0; i < lj->entries.count && status == WALK_OK; i++) {
		walker.entry = &lj->entries.items[i];
		if (walker.entry->cframe && !owns_frames(walker.heap, walker.entry))
			continue;
		if (!lj->ready) {
			lj->unproven = walker.entry->thread.address;
			return WALK_UNPREPARED;
		}
		if (!lj_universe_of(lj, walk->in.memory, walker.entry->thread.g))
			continue;
		if (walker.entry->anchor < walk->native.count) {
			walker.regs = &walk->native.items[walker.entry->anchor].regs;
			walker.interrupted = walk->native.items[walker.entry->anchor].interrupted;
		}
		status = walk_entry(&walker);
	}
	return status;
}

enum walk_status luajit_walk(struct vm *vm, struct walk *walk)
{
	struct luajit *lj = luajit_of(vm);
	size_t runs = walk->runs.count, frames = walk->script.count;

	lj_begin_walk(lj, walk);
	if (walk->native_status == WALK_NOT_STOPPED)
		lj_find_unstopped_entries(lj, walk);

	enum walk_status status = walk_entries(lj, walk);
	if (status != WALK_VM_IN_TRANSITION) {
		lua_codes_pin(&lj->codes, walk);
		return status;
	}

	/* The fault may lie in where the walk began, so none of it can be trusted. */
	walk->runs.count = runs;
	walk->script.count = frames;
	lj->entries.count = 0;
	return walk->in.asleep || walk->in.task ? WALK_BAD_FRAME : status;
}
