#include "remote/ruby/walk.h"

#include "remote/ruby/collector.h"
#include "remote/ruby/context.h"
#include "remote/ruby/locals.h"
#include "remote/ruby/locks.h"
#include "remote/ruby/names.h"
#include "remote/ruby/objects.h"
#include "remote/ruby/place.h"
#include "remote/ruby/tasks.h"
#include "remote/ruby/threads.h"

enum {
	ROOT_REACH = 1024, /* a coroutine's first frames take no more stack than this */
};

void ruby_copy_stacks(struct vm *base, const struct walk *walk)
{
	const struct ruby_vm *vm = ruby_vm_of(base);
	struct context context;
	bool has_context = vm->ready && ruby_threads_guess_context(vm, walk, &context);

	/* This brings the queue into the copy. */
	if (has_context && walk->in.asleep)
		ruby_threads_waits_for_gvl(vm, walk->in.memory, context.thread);
	for (int resumers = 0; has_context && resumers <= RESUMERS_MAX; resumers++) {
		ruby_context_fetch_stack(vm, walk, &context);
		has_context = ruby_context_of_resumer(vm, walk->in.memory, &context, &context);
	}
}

/* Returns whether any frame is the interpreter's. */
static bool mark_plumbing(const struct ruby_vm *vm, struct walk *walk)
{
	bool any = false;

	for (size_t i = 0; i < walk->native.count; i++) {
		struct native_frame *frame = &walk->native.items[i];
		addr_t address = native_frame_address(frame);

		if (ruby_in(vm, RUBY_EXEC_START, address) || ruby_in(vm, RUBY_LOOP_START, address))
			any = frame->plumbing = true;
	}
	return any;
}

/* A fiber or an M:N thread starts on a stack of its own, with nothing to return to. */
static void accept_coroutine_root(struct walk *walk, const struct context *context)
{
	if (!walk->native.count || walk->native_status == WALK_TOO_DEEP)
		return;
	if (walk->native.items[walk->native.count - 1].sp + ROOT_REACH >=
	    context->machine_stack.end)
		walk->native_status = WALK_OK;
}

/* The few instructions that switch stacks are libruby's only ones without CFI. */
static bool is_switching_stacks(const struct ruby_vm *vm, const struct walk *walk)
{
	return walk->native_status == WALK_NO_UNWIND_INFO && walk->native.count == 1 &&
	       walk->native.items[0].module == vm->base.module;
}

static void read_collector(struct ruby_vm *vm, const struct walk *walk)
{
	struct walk_notes *notes = &vm->notes;

	ruby_collector_read(vm, walk);
	notes->has_read_later = false;
	/* Every other thread is asleep then, unless it has released the GVL. */
	notes->collecting =
		notes->gc.is_running && !walk->in.asleep && !walk->in.task &&
		!ruby_member(vm, walk->in.memory, notes->context.thread, RUBY_THREAD_BLOCKING);
}

static enum walk_status add_resumers(struct ruby_vm *vm, struct walk *walk, enum vm_state state)
{
	struct context context = vm->notes.context;
	enum walk_status status = WALK_OK;
	bool leaf_is_listed;

	walk_add_run(walk, &vm->base, ANCHOR_ROOT, state);
	for (int i = 0; vm->notes.whole && status == WALK_OK &&
			ruby_context_of_resumer(vm, walk->in.memory, &context, &context);
	     i++)
		status = i < RESUMERS_MAX
				 ? ruby_context_add_frames(vm, walk, &context, &leaf_is_listed)
				 : WALK_TOO_DEEP;
	return status;
}

/* Adds two runs: the running fiber's frames, which ruby_place_frames then spreads out, and its
 * resumers'. */
static enum walk_status add_runs(struct ruby_vm *vm, struct walk *walk)
{
	struct walk_notes *notes = &vm->notes;
	size_t first = walk->script.count;

	notes->serial = walk->in.serial;
	notes->run = walk->runs.count;
	walk_add_run(walk, &vm->base, ANCHOR_ROOT, VM_NATIVE);

	enum walk_status status =
		ruby_context_add_frames(vm, walk, &notes->context, &notes->leaf_is_listed);
	enum vm_state *state = &walk->runs.items[notes->run].state;
	if (notes->collecting)
		*state = VM_GC;
	else if (walk->script.count > first && !(walk->script.items[first].kind & FRAME_IN_C))
		*state = VM_INTERPRETER;
	notes->whole = status == WALK_OK;

	enum walk_status resumers = add_resumers(vm, walk, *state);
	return notes->whole ? resumers : status;
}

static void label_wait(const struct ruby_vm *vm, struct walk *walk, addr_t thread)
{
	walk->lock_wait = ruby_locks_read_wait(vm, walk->in.memory, thread);
	if (walk->lock_wait.lock)
		labels_set(&walk->labels, LABEL_WAIT,
			   walk->lock_wait.is_global ? WAIT_GVL : WAIT_LOCK);
}

enum walk_status ruby_walk(struct vm *base, struct walk *walk)
{
	struct ruby_vm *vm = ruby_vm_of(base);
	struct context *context = &vm->notes.context;

	vm->notes.run = SIZE_MAX;
	if (!vm->ready)
		return mark_plumbing(vm, walk) ? WALK_UNPREPARED : WALK_OK;

	enum finding finding = is_switching_stacks(vm, walk)
				       ? SWITCHING
				       : ruby_threads_find_context(vm, walk, context);
	if (finding != FOUND)
		return finding == SWITCHING ? WALK_VM_IN_TRANSITION : WALK_OK;

	mark_plumbing(vm, walk);
	accept_coroutine_root(walk, context);
	read_collector(vm, walk);
	walk->lock_wait.thread = context->thread;
	if (walk->in.asleep)
		label_wait(vm, walk, context->thread);
	return add_runs(vm, walk);
}

enum walk_status ruby_walk_task(struct vm *base, struct walk *walk)
{
	struct ruby_vm *vm = ruby_vm_of(base);
	struct context *context = &vm->notes.context;
	bool waits = ruby_tasks_find_context(vm, walk, context);

	vm->notes.run = SIZE_MAX;
	if (!waits)
		return WALK_OK;
	read_collector(vm, walk);
	if (walk->in.task->kind == TASK_PARKED)
		label_wait(vm, walk, context->thread);
	return add_runs(vm, walk);
}

static bool has_walked(const struct ruby_vm *vm, const struct walk *walk)
{
	return vm->notes.serial == walk->in.serial && vm->notes.run < walk->runs.count;
}

void ruby_finish_runs(struct vm *base, struct memory *memory, struct walk *walk)
{
	struct ruby_vm *vm = ruby_vm_of(base);

	if (!has_walked(vm, walk))
		return;
	ruby_collector_probe(vm);
	ruby_objects_refresh(vm);
	ruby_place_frames(vm, memory, walk);
	ruby_locals_doubt_jit(vm, walk);
}

enum naming ruby_name_frames(struct vm *base, struct memory *memory, const struct walk *walk,
			     struct frame *named, struct labels *labels)
{
	struct ruby_vm *vm = ruby_vm_of(base);

	if (!has_walked(vm, walk))
		return NAMING_DONE;
	ruby_names_fill(vm, walk, named);
	ruby_threads_label(vm, memory, vm->notes.context.thread, labels);

	/* The thread has run on meanwhile, for long if lspy has lost its CPU. */
	if (vm->notes.has_read_later && !ruby_collector_has_spared(vm, walk->in.later))
		return NAMING_STALE;
	return NAMING_DONE;
}
