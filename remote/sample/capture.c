#include "remote/sample/capture.h"

#include <errno.h>
#include <sched.h>

#include "base/clock.h"
#include "extract/elf/cfi.h"
#include "remote/process/syscalls.h"

enum {
	ATTEMPTS_MAX = 16,
	TRANSITION_RETRIES = 8,
	VM_PREPARATIONS = 3,
	REFRESHES = 3,
	STACK_GUESS = 2048,
};

/* Long enough for a released thread to get back onto its CPU and move on. */
#define LET_RUN_NS (30 * NS_PER_US)

/* One capture, which may take several walks. */
struct attempt {
	struct capturer *capturer;
	struct target *target;
	struct thread *thread;
	int count, transitions, preparations, refreshes;
};

void thread_init(struct thread *thread, pid_t pid, pid_t tid)
{
	*thread = (struct thread){ 0 };
	task_init(&thread->task, pid, tid);
}

void thread_deinit(struct thread *thread)
{
	task_deinit(&thread->task);
	free(thread->walk_pages.pages.items);
	free(thread->name_pages.pages.items);
}

void capturer_init(struct capturer *capturer, const struct capture_options *options)
{
	*capturer = (struct capturer){ .options = *options, .cache = page_cache_create() };
	unwinder_init(&capturer->unwinder, cpu_of_host(), options->reference_unwinder);
	capturer->walk.memory = page_cache_memory(capturer->cache);
	capturer->walk.max_depth = options->max_depth;
}

void capturer_deinit(struct capturer *capturer)
{
	stack_deinit(&capturer->stack);
	walk_deinit(&capturer->walk);
	unwinder_deinit(&capturer->unwinder);
	page_cache_destroy(capturer->cache);
}

/* Catches up with the process before the thread is held.  True if that took time. */
static bool follow(struct target *target, struct thread *thread, const struct proc_stat *stat)
{
	struct task *task = &thread->task;
	bool has_execed = stat->stack_start && stat->stack_start != target->space.stack_start;

	target->live.tid = task->tid;
	if (has_execed || !target->space.modules.count)
		target_restart(target);
	if (thread->generation == target->generation)
		return false;

	AUTO(free) char *status = proc_read_file("%d/task/%d/status", task->pid, task->tid);
	thread->inner_tid = proc_inner_id(status ? status : "", task->tid);
	thread->generation = target->generation;
	thread->thread_pointer = 0;
	return true;
}

static struct attempt begin(struct capturer *capturer, struct target *target, struct thread *thread)
{
	capturer->held_ns = 0;
	return (struct attempt){ .capturer = capturer, .target = target, .thread = thread };
}

/* The part that runs while the thread is held. */
static void walk_thread(struct attempt *attempt, const struct thread_state *state, addr_t parked)
{
	struct capturer *capturer = attempt->capturer;
	struct target *target = attempt->target;
	struct thread *thread = attempt->thread;
	struct walk *walk = &capturer->walk;
	struct addr_range stack = { 0 };
	addr_t sp;

	if (state->thread_pointer)
		thread->thread_pointer = state->thread_pointer;
	walk_reset(walk);
	walk->space = &target->space;
	walk->tid = thread->inner_tid;
	walk->main_thread = thread->task.tid == target->pid;
	walk->asleep = state->syscall >= 0;
	walk->thread_pointer = thread->thread_pointer;
	walk->pointer_mask = state->pointer_mask;
	walk->task = parked;

	if (regs_get(&state->regs, target->space.cpu->sp, &sp))
		stack = (struct addr_range){ sp, sp + STACK_GUESS };
	page_cache_reset(capturer->cache, target->space.memory);
	page_cache_begin(capturer->cache, &thread->walk_pages, stack);

	unwind(&capturer->unwinder, walk, &state->regs, target->vms.items, target->vms.count);
	if (parked)
		walk->native_status = WALK_OK;
	for (size_t i = 0; i < target->vms.count; i++) {
		struct vm *vm = target->vms.items[i];
		enum walk_status status = vm->runtime->walk(vm, walk);

		if (walk->script_status == WALK_OK)
			walk->script_status = status;
	}
}

/* A dlclose or an exec can put other code at the addresses of a module. */
static bool modules_are_current(const struct walk *walk)
{
	const struct module *checked = NULL;

	for (size_t i = 0; i < walk->native.count; i++) {
		const struct module *module = walk->native.items[i].module;

		if (module && module != checked &&
		    !binary_is_at(module->binary, walk->memory, module->header))
			return false;
		checked = module ? module : checked;
	}
	return true;
}

static bool walk_says(const struct walk *walk, enum walk_status status)
{
	return walk->native_status == status || walk->script_status == status;
}

/* The walk gave up in code or on a stack that may be newer than the mappings. */
static bool is_lost(const struct walk *walk)
{
	/* Without registers, nothing else would ever show that a VM has been loaded. */
	if (walk->native_status == WALK_NOT_STOPPED)
		return !walk->runs.count;
	if (walk->native_status != WALK_NO_UNWIND_INFO || !walk->native.count)
		return false;

	const struct native_frame *last = &walk->native.items[walk->native.count - 1];
	const struct mapping *stack = space_mapping_at(walk->space, last->sp);
	return !last->module || !stack || !stack->writable;
}

/* Supplies what the walk lacked.  If true, the walk is void: modules and VMs may be gone. */
static bool improve(struct attempt *attempt)
{
	const struct unwinder *unwinder = &attempt->capturer->unwinder;
	const struct walk *walk = &attempt->capturer->walk;
	struct target *target = attempt->target;
	int64_t start = clock_now();

	if (unwinder->unloaded) {
		cfi_load(unwinder->unloaded);
		return true;
	}

	bool lost = unwinder->stranger || is_lost(walk);
	bool vm_asks = !unwinder->stranger && walk_says(walk, WALK_UNPREPARED);
	if (budget_ready_at(&target->upkeep) > start ||
	    !((lost &&
	       attempt->refreshes++ < (walk->native.count || unwinder->stranger ? REFRESHES : 1)) ||
	      (vm_asks && attempt->preparations++ < VM_PREPARATIONS)))
		return false;

	target_refresh(target);
	target_prepare_vms(target, vm_asks);
	budget_spend(&target->upkeep, clock_now(), clock_now() - start);
	return true;
}

static bool was_named_in_time(const struct target *target)
{
	bool in_time = true;

	for (size_t i = 0; i < target->vms.count; i++) {
		in_time &= !target->vms.items[i]->named_too_late;
		target->vms.items[i]->named_too_late = false;
	}
	return in_time;
}

/* Looks at a walk after the release.  True if it was good enough, and is now named. */
static bool finish(struct attempt *attempt, bool can_move)
{
	struct capturer *capturer = attempt->capturer;
	struct thread *thread = attempt->thread;
	struct walk *walk = &capturer->walk;

	page_cache_end(capturer->cache, &thread->walk_pages);
	if (can_move && walk_says(walk, WALK_VM_IN_TRANSITION) &&
	    attempt->transitions++ < TRANSITION_RETRIES) {
		struct timespec pause = clock_timespec(LET_RUN_NS * attempt->transitions);

		nanosleep(&pause, NULL);
		return false;
	}
	page_cache_begin(capturer->cache, &thread->name_pages, (struct addr_range){ 0 });
	if (attempt->target->live.tid && !modules_are_current(walk)) {
		target_refresh(attempt->target);
		return false;
	}
	if (attempt->count < ATTEMPTS_MAX - 1 && improve(attempt))
		return false;

	if (capturer->unwinder.stranger && attempt->refreshes > REFRESHES &&
	    walk->native_status == WALK_UNPREPARED)
		walk->native_status = WALK_BAD_FRAME;
	stack_build(&capturer->stack, attempt->target, walk, capturer->options.filter);
	page_cache_end(capturer->cache, &thread->name_pages);
	return was_named_in_time(attempt->target);
}

/* `during` may be NULL. */
static enum capture_result hold_and_walk(struct attempt *attempt, struct tracer *tracer,
					 bool elsewhere, struct task_activity *during)
{
	struct task *task = &attempt->thread->task;
	AUTO(hold_release) struct hold hold;
	enum hold_result held = hold_take(&hold, tracer, task->tid, elsewhere);
	enum capture_result result = CAPTURE_DONE;

	if (held != HOLD_TAKEN)
		return held == HOLD_REFUSED && errno != ESRCH ? CAPTURE_REFUSED : CAPTURE_MOVED;
	if (hold.tid != task->tid || (during && !task_read_activity(task, during)))
		result = CAPTURE_MOVED;
	else
		walk_thread(attempt, &hold.state, 0);
	attempt->capturer->held_ns += hold_release(&hold);
	return result;
}

static enum capture_result capture_running(struct capturer *capturer, struct tracer *tracer,
					   struct target *target, struct thread *thread,
					   const struct proc_stat *stat)
{
	struct attempt attempt = begin(capturer, target, thread);
	struct proc_stat now = *stat;

	for (; attempt.count < ATTEMPTS_MAX; attempt.count++) {
		enum capture_result result = CAPTURE_DONE;

		/* Never stop a sleeper: look again whenever time has passed. */
		if (attempt.count && (!task_read_stat(&thread->task, &now) || now.state != 'R'))
			break;

		bool took_time = follow(target, thread, &now);
		if (!target->space.modules.count)
			return CAPTURE_REFUSED;
		if (took_time)
			continue;
		if (capturer->options.nonblocking)
			walk_thread(&attempt, &THREAD_STATE_UNKNOWN, 0);
		else
			result = hold_and_walk(&attempt, tracer, now.cpu != sched_getcpu(), NULL);
		if (result != CAPTURE_DONE || finish(&attempt, true))
			return result;
	}
	return CAPTURE_MOVED;
}

static struct thread_state state_of_sleeper(const struct cpu *cpu, const struct proc_syscall *call)
{
	struct thread_state state = THREAD_STATE_UNKNOWN;

	state.regs.pc = call->pc;
	state.syscall = call->number;
	regs_set(&state.regs, cpu->sp, call->sp);
	return state;
}

/* After a stop the thread runs once more, just to go back to sleep. */
static enum capture_result stop_sleeper(struct attempt *attempt, struct tracer *tracer,
					struct task_activity *activity)
{
	enum {
		LOOKS = 20
	};
	struct task *task = &attempt->thread->task;
	struct task_activity during;
	struct proc_stat stat;
	enum capture_result result = hold_and_walk(attempt, tracer, false, &during);

	for (int i = 0; result == CAPTURE_DONE && i < LOOKS && task_read_stat(task, &stat) &&
			stat.state == 'R';
	     i++)
		usleep(50);
	if (result == CAPTURE_DONE &&
	    (!task_read_activity(task, activity) || activity->slices > during.slices + 1))
		*activity = during;
	return result;
}

static enum capture_result walk_sleeper(struct attempt *attempt, struct tracer *tracer,
					struct task_activity *activity)
{
	struct capturer *capturer = attempt->capturer;
	struct task *task = &attempt->thread->task;
	struct thread_state state = THREAD_STATE_UNKNOWN;
	struct task_activity after;
	struct proc_syscall call;
	struct proc_stat stat;

	if (!task_read_activity(task, activity))
		return CAPTURE_MOVED;

	bool has_call = task_read_syscall(task, &call);
	if (has_call)
		state = state_of_sleeper(attempt->target->space.cpu, &call);
	else if (errno != EACCES && errno != EPERM && errno != ENOENT)
		return CAPTURE_MOVED;
	walk_thread(attempt, &state, 0);

	bool lacks_registers = walk_says(&capturer->walk, WALK_UNKNOWN_REGISTER) || !has_call;
	if (lacks_registers && !capturer->options.nonblocking && task_read_stat(task, &stat)) {
		bool harmless =
			stat.state == 'T' ||
			(stat.state == 'S' && (has_call ? syscall_survives_stop(task, &call)
							: syscall_channel_survives_stop(task)));

		if (harmless && task_read_activity(task, &after) &&
		    task_activity_equal(activity, &after)) {
			enum capture_result result = stop_sleeper(attempt, tracer, activity);

			if (result != CAPTURE_REFUSED)
				return result;
		}
	}
	/* What was read belongs together only if the thread has not run meanwhile. */
	return task_read_activity(task, &after) && task_activity_equal(activity, &after)
		       ? CAPTURE_DONE
		       : CAPTURE_MOVED;
}

static enum capture_result capture_sleeping(struct capturer *capturer, struct tracer *tracer,
					    struct target *target, struct thread *thread,
					    const struct proc_stat *stat,
					    struct task_activity *activity)
{
	struct attempt attempt = begin(capturer, target, thread);

	follow(target, thread, stat);
	if (!target->space.modules.count)
		return CAPTURE_REFUSED;
	for (; attempt.count < ATTEMPTS_MAX; attempt.count++) {
		enum capture_result result = walk_sleeper(&attempt, tracer, activity);

		if (result != CAPTURE_DONE || finish(&attempt, false))
			return result;
	}
	return CAPTURE_MOVED;
}

enum capture_result capture_live(struct capturer *capturer, struct tracer *tracer,
				 struct target *target, struct thread *thread,
				 enum capture_goal goal, struct sighting *sighting)
{
	enum capture_result result = CAPTURE_MOVED;

	if (goal == CAPTURE_IF_RUNNING)
		return capture_running(capturer, tracer, target, thread, &sighting->stat);
	for (int i = 0; i < ATTEMPTS_MAX && !tracer->spent; i++) {
		if (!task_read_stat(&thread->task, &sighting->stat))
			break;

		bool runs = sighting->stat.state == 'R';
		result = runs ? capture_running(capturer, tracer, target, thread, &sighting->stat)
			      : capture_sleeping(capturer, tracer, target, thread, &sighting->stat,
						 &sighting->activity);

		bool wants_more =
			goal == CAPTURE_WHOLE && runs && capturer->stack.status != WALK_OK;
		if (result == CAPTURE_REFUSED || (result == CAPTURE_DONE && !wants_more))
			break;
	}
	return result;
}

static void capture_unmoving(struct capturer *capturer, struct target *target,
			     struct thread *thread, const struct thread_state *state, addr_t task)
{
	struct attempt attempt = begin(capturer, target, thread);

	do
		walk_thread(&attempt, state, task);
	while (!finish(&attempt, false) && ++attempt.count < ATTEMPTS_MAX);
}

void capture_still(struct capturer *capturer, struct target *target, struct thread *thread,
		   const struct thread_state *state)
{
	capture_unmoving(capturer, target, thread, state, 0);
}

void capture_list_tasks(struct capturer *capturer, struct target *target, struct vm_tasks *tasks)
{
	tasks->all.count = 0;
	page_cache_reset(capturer->cache, target->space.memory);
	for (size_t i = 0; i < target->vms.count; i++) {
		struct vm *vm = target->vms.items[i];

		if (vm->runtime->list_tasks)
			vm->runtime->list_tasks(vm, page_cache_memory(capturer->cache), tasks);
	}
}

void capture_task(struct capturer *capturer, struct target *target, const struct vm_task *task)
{
	struct thread thread;

	thread_init(&thread, target->pid, 0);
	capture_unmoving(capturer, target, &thread, &THREAD_STATE_UNKNOWN, task->address);
	thread_deinit(&thread);
}
