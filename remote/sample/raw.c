/* raw.c - one raw sample: copying a thread, and walking the copy or the thread itself. */
#include "remote/host.h"
#include "remote/sample/source.h"

enum {
	STACK_GUESS = 2048,
};

static void begin_walk(struct capture *capture, const struct thread_state *state,
		       enum walk_view view, const struct vm_task *task)
{
	struct target *target = capture->target;
	struct thread *thread = capture->thread;
	struct walk_input *input = &capture->capturer->walk.in;

	if (state->thread_pointer)
		thread->thread_pointer = state->thread_pointer;
	input->serial++;
	input->space = &target->space;
	input->later = (struct later_memory){ target->space.memory };
	input->view = view;
	input->tid = thread->inner_tid;
	input->outer_tid = target->live.tid;
	input->main_thread = thread->task.tid == target->pid;
	input->asleep = state->syscall >= 0 || (task && state->regs.pc);
	input->thread_pointer = thread->thread_pointer;
	input->pointer_mask = state->pointer_mask;
	input->task = task;
	capture->registers = state->regs;
	page_cache_reset(capture->capturer->cache, target->space.memory);
}

static struct addr_range known_stack(const struct capture *capture, const struct regs *regs)
{
	const struct space *space = &capture->target->space;
	addr_t sp;

	if (!regs_get(regs, space->cpu->sp, &sp))
		return (struct addr_range){ 0 };
	return copy_native_stack(&capture->thread->plan, space, sp);
}

static void walk_vms(struct capture *capture)
{
	struct target *target = capture->target;
	struct walk *walk = &capture->capturer->walk;

	for (size_t i = 0; i < target->vms.count; i++) {
		struct vm *vm = target->vms.items[i];

		if (page_cache_has_missed(capture->capturer->cache))
			return;

		enum walk_status status = vm->runtime->walk(vm, walk);
		if (walk->script_status == WALK_OK)
			walk->script_status = status;
	}
}

static enum walk_status walk_task(struct walk *walk)
{
	const struct vm_task *task = walk->in.task;

	if (task->host)
		return task->host->kind->walk_task(task->host, walk);
	return task->vm->runtime->walk_task(task->vm, walk);
}

static void walk_hosts(struct capture *capture)
{
	const struct target *target = capture->target;
	struct walk *walk = &capture->capturer->walk;

	for (size_t i = 0; i < target->vms.count; i++) {
		const struct vm *vm = target->vms.items[i];

		for (size_t k = 0; k < vm->hosts.count; k++) {
			struct host *host = vm->hosts.items[k];

			if (host->kind->walk && !page_cache_has_missed(capture->capturer->cache))
				host->kind->walk(host, walk);
		}
	}
}

static void read_locals(struct capture *capture)
{
	const struct target *target = capture->target;
	struct walk *walk = &capture->capturer->walk;

	/* A thread that runs on while it is read would show values of many moments. */
	if (!walk->in.task && !walk->native.count)
		return;
	for (size_t i = 0; i < target->vms.count; i++)
		target->vms.items[i]->runtime->read_locals(target->vms.items[i], walk);
}

static void walk_frames(struct capture *capture)
{
	struct walk *walk = &capture->capturer->walk;
	bool has_only_script_frames = walk->in.task && !capture->registers.pc;

	walk_reset(walk);
	unwind(&capture->capturer->unwinder, walk, &capture->registers, capture->target->vms.items,
	       capture->target->vms.count);
	if (has_only_script_frames) {
		walk->native_status = WALK_OK;
		walk->script_status = walk_task(walk);
	} else {
		walk_vms(capture);
	}
	if (walk->in.requests.endpoints)
		walk_hosts(capture);
	if (walk->in.wants_locals)
		read_locals(capture);
}

void capture_walk(struct capture *capture, const struct thread_state *state, enum walk_view view,
		  const struct vm_task *task)
{
	struct addr_range stack = known_stack(capture, &state->regs);
	addr_t sp;

	if (!stack.end && regs_get(&state->regs, capture->target->space.cpu->sp, &sp))
		stack = (struct addr_range){ sp, sp + STACK_GUESS };
	begin_walk(capture, state, view, task);
	page_cache_begin(capture->capturer->cache, &capture->thread->plan.pages, stack);
	walk_frames(capture);
}

static void copy_thread(struct capture *capture, const struct thread_state *state)
{
	struct capturer *capturer = capture->capturer;
	struct target *target = capture->target;

	begin_walk(capture, state, VIEW_COPY, NULL);
	page_cache_begin_copy(capturer->cache, &capture->thread->plan.pages, capture->native_stack);
	for (size_t i = 0; i < target->vms.count; i++) {
		struct vm *vm = target->vms.items[i];

		if (vm->runtime->copy_stacks)
			vm->runtime->copy_stacks(vm, &capturer->walk);
	}
	page_cache_freeze(capturer->cache);
}

void capture_held(struct capture *capture, const struct thread_state *state)
{
	/* The reference unwinder reads the registers of the held thread by itself. */
	bool may_copy = !capture->capturer->options.reference_unwinder && !capture->has_missed &&
			!capture->capturer->options.locals &&
			copy_is_trusted(&capture->thread->plan);

	capture->native_stack = known_stack(capture, &state->regs);
	if (may_copy && capture->native_stack.end)
		copy_thread(capture, state);
	else
		capture_walk(capture, state, VIEW_HELD, NULL);
}

bool raw_finish_walk(struct capture *capture)
{
	struct capturer *capturer = capture->capturer;

	if (capturer->walk.in.view == VIEW_COPY)
		walk_frames(capture);

	bool has_missed = page_cache_has_missed(capturer->cache);
	capture->is_unforeseen |=
		copy_learn(&capture->thread->plan, capturer->cache, &capturer->walk);
	capture->has_missed |= has_missed;
	return !has_missed;
}
