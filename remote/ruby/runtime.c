/* runtime.c - CRuby's row in the table of runtimes, and what happens while a thread is held. */
#include "remote/ruby/context.h"
#include "remote/ruby/jit.h"
#include "remote/ruby/names.h"
#include "remote/ruby/objects.h"
#include "remote/ruby/place.h"
#include "remote/ruby/probe.h"
#include "remote/ruby/threads.h"

enum {
	TIDS_MAX = 8192,
	SITES_MAX = 32768,
	RESUMERS_MAX = 256,
	ROOT_REACH = 1024, /* a coroutine's first frames take no more stack than this */
};

static enum vm_readiness prepare(struct vm *base, struct err *err)
{
	struct ruby_vm *vm = ruby_vm_of(base);

	if (vm->ready)
		return VM_READY;
	if (!vm->eval) {
		vm->thread_of_tid = CACHE_OF(addr_t, TIDS_MAX, NULL);
		vm->pushing_sites = CACHE_OF(bool, SITES_MAX, NULL);
		vm->dispatch_sites = CACHE_OF(bool, SITES_MAX, NULL);
		objects_init(vm);
		jit_init(vm);
		names_init(vm);
	}

	enum vm_readiness readiness = probe_vm(vm, err);
	vm->ready = readiness == VM_READY;
	return readiness;
}

static void detach(struct vm *base)
{
	struct ruby_vm *vm = ruby_vm_of(base);

	eval_destroy(vm->eval);
	page_cache_destroy(vm->pages);
	lifter_destroy(vm->lifter);
	free(vm->threads.items);
	cache_clear(&vm->thread_of_tid);
	cache_clear(&vm->call_sites);
	cache_clear(&vm->pushing_sites);
	cache_clear(&vm->dispatch_sites);
	cache_clear(&vm->methods);
	cache_clear(&vm->lines);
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
	struct snapshot *snapshot = &vm->snapshot;
	uint64_t flags = ruby_member(vm, walk->memory, vm->objspace, RUBY_GC_FLAGS);

	snapshot->gc_epoch = objects_epoch(vm, walk->memory);
	snapshot->has_new_names = false;
	/* Every other thread is asleep then, unless it has released the GVL. */
	snapshot->collecting =
		flags & ruby_field(vm, RUBY_GC_RUNNING) && !walk->asleep && !walk->task &&
		!ruby_member(vm, walk->memory, snapshot->context.thread, RUBY_THREAD_BLOCKING);
}

static enum walk_status add_resumers(struct ruby_vm *vm, struct walk *walk, enum vm_state state)
{
	struct context context = vm->snapshot.context;
	enum walk_status status = WALK_OK;
	bool leaf_is_listed;

	walk_add_run(walk, &vm->base, ANCHOR_ROOT, state);
	for (int i = 0; vm->snapshot.whole && status == WALK_OK &&
			context_of_resumer(vm, walk->memory, &context, &context);
	     i++)
		status = i < RESUMERS_MAX ? context_add_frames(vm, walk, &context, &leaf_is_listed)
					  : WALK_TOO_DEEP;
	return status;
}

/* Adds two runs: the running fiber's frames, which place_frames then spreads out, and its
 * resumers'. */
static enum walk_status add_runs(struct ruby_vm *vm, struct walk *walk)
{
	struct snapshot *snapshot = &vm->snapshot;
	size_t first = walk->script.count;

	snapshot->serial = walk->serial;
	snapshot->run = walk->runs.count;
	walk_add_run(walk, &vm->base, ANCHOR_ROOT, VM_NATIVE);

	enum walk_status status =
		context_add_frames(vm, walk, &snapshot->context, &snapshot->leaf_is_listed);
	enum vm_state *state = &walk->runs.items[snapshot->run].state;
	if (snapshot->collecting)
		*state = VM_GC;
	else if (walk->script.count > first && !(walk->script.items[first].kind & FRAME_IN_C))
		*state = VM_INTERPRETER;
	snapshot->whole = status == WALK_OK;

	enum walk_status resumers = add_resumers(vm, walk, *state);
	return snapshot->whole ? resumers : status;
}

static enum walk_status walk_thread(struct vm *base, struct walk *walk)
{
	struct ruby_vm *vm = ruby_vm_of(base);
	struct context *context = &vm->snapshot.context;

	vm->snapshot.run = SIZE_MAX;
	if (!vm->ready)
		return mark_plumbing(vm, walk) ? WALK_UNPREPARED : WALK_OK;

	enum finding finding =
		is_switching_stacks(vm, walk) ? SWITCHING : threads_find_context(vm, walk, context);
	if (finding != FOUND)
		return finding == SWITCHING ? WALK_VM_IN_TRANSITION : WALK_OK;

	mark_plumbing(vm, walk);
	accept_coroutine_root(walk, context);
	read_collector(vm, walk);
	walk->vm_thread = context->thread;
	if ((walk->asleep || walk->task) && threads_waits_for_gvl(vm, context->thread))
		labels_set(&walk->labels, LABEL_WAIT, "gvl");
	return add_runs(vm, walk);
}

static void refine(struct vm *base, struct memory *memory, struct walk *walk)
{
	struct ruby_vm *vm = ruby_vm_of(base);

	if (vm->snapshot.serial != walk->serial || vm->snapshot.run >= walk->runs.count)
		return;

	const struct script_run *run = &walk->runs.items[vm->snapshot.run];
	objects_refresh(vm);
	if (run->count)
		names_check(vm, walk->script.items + run->first, run->count);
	place_frames(vm, memory, walk);
}

const struct runtime ruby_runtime = {
	.name = "ruby",
	.vm_size = sizeof(struct ruby_vm),
	.extract = ruby_extract,
	.prepare = prepare,
	.detach = detach,
	.step = jit_step,
	.walk = walk_thread,
	.refine = refine,
	.name_frames = names_fill,
	.name_thread = threads_name,
	.list_tasks = threads_list_parked,
};
