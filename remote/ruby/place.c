/* Each call of vm_exec() runs one frame that is flagged FINISH, and all that this
 * calls up to the next such frame.  We call those frames an activation. */
#include "remote/ruby/place.h"

#include "extract/elf/cfi.h"
#include "extract/runtimes/collectors.h"
#include "remote/native/collector.h"
#include "remote/ruby/jit.h"
#include "remote/ruby/names.h"
#include "remote/ruby/pushing.h"

enum {
	C_METHODS_MAX = 16, /* in a row, placed one by one */
	DISPATCHERS_MAX = 4,
};

struct placement {
	struct ruby_vm *vm;
	struct memory *memory;
	struct walk *walk;
	size_t next, end; /* script frames that are still to be placed */
	enum vm_state state;
};

/* Native frames from the leaf end up to a vm_exec(). */
struct native_span {
	size_t leaf, exec;
};

static const struct native_frame *native(const struct placement *placement, size_t index)
{
	return &placement->walk->native.items[index];
}

static struct script_frame *script(const struct placement *placement, size_t index)
{
	return &placement->walk->script.items[index];
}

static bool is_c_method(const struct script_frame *frame)
{
	return frame->kind & FRAME_IN_C;
}

static bool is_foreign(const struct placement *placement, size_t index)
{
	const struct module *module = native(placement, index)->module;

	return module && module != placement->vm->base.module && !ruby_jit_is_library(module);
}

static bool is_jit(const struct native_frame *frame)
{
	return frame->plumbing && (!frame->module || ruby_jit_is_library(frame->module));
}

static void add_run(struct placement *placement, size_t anchor, size_t first, size_t count)
{
	struct walk *walk = placement->walk;

	*VEC_PUSH(walk->runs) =
		(struct script_run){ &placement->vm->base, anchor, first, count, placement->state };
}

static void add_marker(struct placement *placement, size_t anchor, const char *marker)
{
	struct walk *walk = placement->walk;

	*VEC_PUSH(walk->script) = (struct script_frame){ .marker = marker };
	add_run(placement, anchor, walk->script.count - 1, 1);
}

/* The native frame that runs a C method, if no tail call has replaced it. */
static bool find_c_function(const struct placement *placement, struct native_span span,
			    const struct script_frame *method, size_t *index)
{
	addr_t function = ruby_names_c_function(placement->vm, placement->walk, method);

	const struct mapping *mapping = space_mapping_at(placement->walk->in.space, function);
	const struct module *module = mapping ? mapping->module : NULL;
	struct addr_range range;

	if (!module || !cfi_is_loaded(module->image) ||
	    !cfi_function_at(module->image, function - module->bias, &range))
		return false;
	for (*index = span.exec; (*index)-- > span.leaf;)
		if (range_contains(range,
				   native_frame_address(native(placement, *index)) - module->bias))
			return true;
	return false;
}

/* The libruby function that the extension called from `anchor` has called back into. */
static size_t behind_extension(const struct placement *placement, size_t leaf, size_t anchor)
{
	size_t index = anchor;

	while (index > leaf && !is_foreign(placement, index - 1))
		index--;
	while (index > leaf && is_foreign(placement, index - 1))
		index--;
	return index > leaf ? index - 1 : anchor;
}

static bool is_extension(const struct placement *placement, const struct script_frame *frame)
{
	addr_t function = is_c_method(frame)
				  ? ruby_names_c_function(placement->vm, placement->walk, frame)
				  : 0;

	return function && !range_contains(placement->vm->base.module->range, function);
}

/* Where frames go that a C method has caused, if their own function is not to be seen. */
static size_t anchor_below(const struct placement *placement, struct native_span span,
			   const struct script_frame *caller)
{
	return is_extension(placement, caller) ? behind_extension(placement, span.leaf, span.exec)
					       : span.exec;
}

/* Where the collector's entry is not to be seen, the marker stands above the leaf's frames. */
static void mark_collector(struct placement *placement, struct native_span span)
{
	size_t anchor = span.exec;

	if (anchor < placement->walk->native.count) {
		anchor = anchor_below(placement, span, script(placement, placement->next));
		anchor = collector_find_anchor(&placement->vm->base, collectors_ruby_begins_at,
					       placement->walk, span.leaf, anchor);
	}
	add_marker(placement, anchor, MARKER_GC);
}

/* Ruby code reaches a C method through a few functions that only dispatch the call.  Where a
 * tail call has replaced the method's own function, they are known from other samples. */
static size_t pass_dispatchers(const struct placement *placement, struct native_span span,
			       const struct script_frame *method)
{
	struct cache *sites = &placement->vm->dispatch_sites;
	struct native_frame *frames = placement->walk->native.items;
	size_t anchor = span.exec, found;

	while (anchor > span.leaf && frames[anchor - 1].plumbing)
		anchor--;
	span.exec = anchor;
	if (find_c_function(placement, span, method, &found)) {
		if (anchor - found > DISPATCHERS_MAX + 1)
			return found + 1;
		for (size_t i = found + 1; i < anchor; i++)
			if (!is_foreign(placement, i) && !cache_get(sites, frames[i].regs.pc))
				cache_put(sites, frames[i].regs.pc);
	}
	while (anchor > span.leaf && cache_get(sites, frames[anchor - 1].regs.pc))
		frames[--anchor].plumbing = true;
	return anchor;
}

/* An activation ends with any number of C methods, each of which belongs above its own function.
 * Runs are added from the leaf, but anchors are found from the root. */
static void add_activation(struct placement *placement, struct native_span span, size_t end,
			   bool collects)
{
	size_t first = placement->next, in_c = 0, anchors[C_METHODS_MAX], exec = span.exec, found;

	while (first + in_c < end && in_c < C_METHODS_MAX &&
	       is_c_method(script(placement, first + in_c)))
		in_c++;
	for (size_t i = in_c; i--; anchors[i] = span.exec) {
		const struct script_frame *method = script(placement, first + i);

		if (i + 1 == in_c) {
			span.exec = pass_dispatchers(placement, span, method);
			continue;
		}
		span.exec = anchor_below(placement, span, method + 1);
		if (find_c_function(placement, span, method, &found))
			span.exec = found + 1;
	}
	if (collects)
		mark_collector(placement, span);
	for (size_t i = 0; i < in_c; i++)
		add_run(placement, anchors[i], first + i, 1);
	add_run(placement, exec, first + in_c, end - first - in_c);
	placement->next = end;
}

/* Whatever lies between vm_exec() and the code that it runs has only passed the call on. */
static void join_plumbing(const struct placement *placement, struct native_span span)
{
	struct native_frame *frames = placement->walk->native.items;
	bool within = false;

	for (size_t i = span.leaf; i < span.exec; i++) {
		within = within || frames[i].plumbing;
		if (within && frames[i].module == placement->vm->base.module)
			frames[i].plumbing = true;
	}
}

/* Flags the frames that run as JIT code, and returns whether the activation's leaf does. */
static bool mark_compiled(const struct placement *placement, struct native_span span, size_t end)
{
	bool interpreted = false, leaf_is_compiled = false;

	for (size_t i = span.exec; i-- > span.leaf;) {
		const struct native_frame *frame = native(placement, i);

		if (is_jit(frame))
			leaf_is_compiled = true;
		else if (ruby_in(placement->vm, RUBY_LOOP_START, native_frame_address(frame)))
			interpreted = true;
	}
	for (size_t i = placement->next; leaf_is_compiled && i < end; i++) {
		script(placement, i)->compiled = !is_c_method(script(placement, i));
		/* Somewhere among its callers the interpreter takes over. */
		if (interpreted && script(placement, i)->compiled)
			break;
	}
	return leaf_is_compiled;
}

/* Adds the marker, if the compiler is at work in this span. */
static bool mark_compiler(struct placement *placement, struct native_span span)
{
	for (size_t i = span.exec; i-- > span.leaf;) {
		if (ruby_in(placement->vm, RUBY_COMPILER_START,
			    native_frame_address(native(placement, i)))) {
			placement->state = VM_COMPILER;
			add_marker(placement, i + 1, MARKER_JIT_COMPILER);
			return true;
		}
	}
	return false;
}

static enum vm_state leaf_state(struct placement *placement, struct native_span span, bool compiled)
{
	if (placement->vm->notes.collecting)
		return VM_GC;
	if (mark_compiler(placement, span))
		return VM_COMPILER;
	if (is_c_method(script(placement, placement->next)))
		return VM_NATIVE;
	return compiled ? VM_JIT : VM_INTERPRETER;
}

static size_t activation_end(const struct placement *placement)
{
	size_t end = placement->next;

	while (end < placement->end && !(script(placement, end++)->kind & FRAME_FINISH))
		;
	return end;
}

static size_t next_exec(const struct placement *placement, size_t index)
{
	while (index < placement->walk->native.count &&
	       !ruby_in(placement->vm, RUBY_EXEC_START,
			native_frame_address(native(placement, index))))
		index++;
	return index;
}

/* How many more calls of vm_exec() there are than frames for them. */
static ptrdiff_t count_surplus(const struct placement *placement)
{
	ptrdiff_t surplus = 0;

	for (size_t i = 0; (i = next_exec(placement, i)) < placement->walk->native.count; i++)
		surplus++;
	for (size_t i = placement->next; i < placement->end; i++)
		surplus -= !!(script(placement, i)->kind & FRAME_FINISH);
	return surplus;
}

/* At the leaf, a frame is pushed before its vm_exec() starts, and popped before that ends.
 * Returns the native frame to go on from, or SIZE_MAX if the stacks do not fit. */
static size_t settle_leaf(struct placement *placement)
{
	ptrdiff_t surplus = count_surplus(placement);

	if (surplus == 1)
		return next_exec(placement, 0) + 1;
	if (surplus == -1 && script(placement, placement->next)->kind & FRAME_FINISH) {
		placement->next++;
		return 0;
	}
	return surplus ? SIZE_MAX : 0;
}

/* Frames that C pushed with no vm_exec() around them, as when a host calls rb_funcall(). */
static void add_rest(struct placement *placement, size_t leaf, bool collects)
{
	const struct walk *walk = placement->walk;
	struct native_span span = { leaf, walk->native.count };
	size_t anchor = ANCHOR_ROOT, found;

	if (walk->native_status == WALK_OK && walk->native.count > leaf) {
		if (find_c_function(placement, span, script(placement, placement->end - 1),
				    &found)) {
			anchor = found + 1;
		} else {
			/* Under the outermost function of libruby. */
			for (anchor = walk->native.count - 1;
			     anchor > leaf && is_foreign(placement, anchor);)
				anchor--;
		}
	}
	if (collects)
		mark_collector(placement, (struct native_span){ leaf, anchor });
	add_run(placement, anchor, placement->next, placement->end - placement->next);
}

static void add_activations(struct placement *placement, size_t leaf)
{
	bool collects = placement->vm->notes.collecting;
	size_t first = placement->next;

	while (placement->next < placement->end) {
		struct native_span span = { leaf, next_exec(placement, leaf) };
		size_t end = activation_end(placement);
		bool compiled = mark_compiled(placement, span, end);

		if (placement->next == first) {
			placement->state = leaf_state(placement, span, compiled);
			/* JIT code saves its pc only for calls that may look at it. */
			if (compiled)
				script(placement, first)->position = 0;
		}
		if (span.exec == placement->walk->native.count) {
			add_rest(placement, leaf, collects);
			return;
		}
		join_plumbing(placement, span);
		add_activation(placement, span, end, collects);
		leaf = span.exec + 1;
		collects = false;
	}
}

/* With no native frames to tell, a return address into JIT code is the only sign. */
static void doubt_leaf_position(const struct placement *placement)
{
	const struct ruby_vm *vm = placement->vm;
	addr_t jit_return = vm->notes.context.cfp + ruby_field(vm, RUBY_FRAME_SIZE) - 8;

	if (ruby_jit_may_hold(vm->base.space, mem_pointer(placement->memory, jit_return)))
		script(placement, placement->next)->position = 0;
}

/* C calls a Ruby method by pushing its frame, and only then flags it and runs it. */
static bool awaits_flag(const struct placement *placement)
{
	return placement->end - placement->next > 1 &&
	       !(script(placement, placement->next)->kind & (FRAME_IN_C | FRAME_FINISH)) &&
	       is_c_method(script(placement, placement->next + 1));
}

void ruby_place_frames(struct ruby_vm *vm, struct memory *memory, struct walk *walk)
{
	const struct walk_notes *notes = &vm->notes;
	struct script_run *whole = &walk->runs.items[notes->run];
	struct placement placement = {
		vm, memory, walk, whole->first, whole->first + whole->count, whole->state
	};
	bool is_half_pushed =
		walk->native.count && notes->leaf_is_listed &&
		(awaits_flag(&placement) || ruby_pushing_is_unfinished(vm, memory, walk));

	/* Such a leaf shows the remains of an earlier frame, of which nothing may be learnt. */
	ruby_names_find(vm, memory, walk, is_half_pushed ? placement.next + 1 : placement.next);
	if (!whole->count)
		return;
	if (!walk->native.count) {
		doubt_leaf_position(&placement);
		return;
	}
	if (is_half_pushed) {
		whole->first++;
		whole->count--;
		placement.next++;
	}

	/* If either stack is cut short, they can only be paired from the leaf. */
	size_t leaf = notes->whole && walk->native_status == WALK_OK ? settle_leaf(&placement) : 0;
	if (leaf == SIZE_MAX) {
		whole->anchor = ANCHOR_LOST;
		return;
	}

	/* The resumers' run comes next, and must stay behind those that replace this one. */
	struct script_run resumers = whole[1];
	whole[0].count = whole[1].count = 0;
	add_activations(&placement, leaf);
	*VEC_PUSH(walk->runs) = resumers;
}
