#include "src/sampling/sampler.h"

#include <sched.h>
#include <sys/param.h>

#include "base/clock.h"

/* A thread that has not run for this long is polled in turn with its kind, not at every tick. */
#define COLD_AFTER_NS NS_PER_SECOND
#define COLD_POLL_COST_NS (250 * NS_PER_US) /* one such poll for this much time */

#define KERNEL_TICK_NS (10 * NS_PER_MS) /* at most; CPU times lag by this much */
#define LONG_STRETCH_NS (3 * NS_PER_MS) /* longer than a time slice */
#define WAKE_UP_NS (50 * NS_PER_US)

enum {
	COLD_POLLS_MIN = 16,
	CAPTURE_TRIES = 4,
	REFUSALS_BEFORE_NOTICE = 20,
	PARKED_MAX = 1024,
};

void sampler_init(struct sampler *sampler, const struct sample_options *options, struct tree *tree,
		  struct recorder *recorder)
{
	*sampler = (struct sampler){
		.options = options,
		.tree = tree,
		.recorder = recorder,
		.parked_budget = { .share = 0.02, .burst_ns = 10 * NS_PER_MS },
	};
	capturer_init(&sampler->capturer, &options->capture);
}

void sampler_deinit(struct sampler *sampler)
{
	capturer_deinit(&sampler->capturer);
}

void sampler_start(struct sampler *sampler)
{
	for (size_t i = 0; i < sampler->tree->processes.count; i++) {
		struct tree_process *process = sampler->tree->processes.items[i];

		for (size_t j = 0; j < process->threads.count; j++)
			task_read_activity(&process->threads.items[j]->thread.task,
					   &process->threads.items[j]->activity);
	}
	sampler->now = clock_now();
}

/* In wall mode, a stack stands until the thread is seen to have moved. */
static void count_pending(struct sampler *sampler, struct tree_thread *thread)
{
	bool wall = sampler->options->idle;
	int64_t count = wall ? sampler->ticks - thread->counted_ticks : 0;
	int64_t ns = wall ? sampler->watched_ns - thread->counted_ns : thread->unsampled_ns;

	if (!recorder_knows(sampler->recorder, &thread->last))
		return;
	if (ns > 0)
		recorder_count(sampler->recorder, &thread->last, count, ns);
	thread->counted_ticks = sampler->ticks;
	thread->counted_ns = sampler->watched_ns;
	thread->unsampled_ns = 0;
}

static void close_account(struct sampler *sampler, struct tree_thread *thread)
{
	count_pending(sampler, thread);
	sampler->missed_cpu_ns += sampler->options->idle ? 0 : thread->unsampled_ns;
	thread->unsampled_ns = 0;
}

static void note_outcome(struct sampler *sampler, struct tree_process *process,
			 enum capture_result result)
{
	pid_t pid = process->target.pid;
	struct err err;

	sampler->longest_hold_ns = MAX(sampler->longest_hold_ns, sampler->capturer.held_ns);
	if (result == CAPTURE_DONE)
		process->refusals = 0;
	if (result == CAPTURE_REFUSED && ++process->refusals == REFUSALS_BEFORE_NOTICE &&
	    !access_check(&sampler->tree->access, &pid, true, &err))
		notices_add(&sampler->tree->catalog->notices, "%s; it is left out while that lasts",
			    err.cause);
}

static bool has_cpu(struct sampler *sampler, struct tracer *tracer, struct tree_thread *thread,
		    const struct proc_stat *stat)
{
	/* It has kept a CPU for most of the time since the last tick. */
	if (thread->stretch_ns > MAX(sampler->interval / 2, LONG_STRETCH_NS))
		return true;
	/* So much CPU time without a sample is no longer chance: the calibration is off. */
	if (thread->unsampled_ns >
	    6 * MAX(sampler->interval, sampler->recorder->period_ns) + KERNEL_TICK_NS) {
		thread->on_cpu.calibrated = false;
		return true;
	}
	return on_cpu_check(&thread->on_cpu, &thread->thread.task, &thread->activity,
			    stat->cpu == sched_getcpu() ? &tracer->self : NULL,
			    clock_now() - sampler->now + WAKE_UP_NS);
}

/* A sample weighs the CPU time that the kernel has charged since the last one. */
static void sample_cpu(struct sampler *sampler, struct tracer *tracer, struct tree_process *process,
		       struct tree_thread *thread, const struct proc_stat *stat)
{
	if (!thread->runnable || thread->last_is_current || !has_cpu(sampler, tracer, thread, stat))
		return;

	enum capture_result result = capture_running(&sampler->capturer, tracer, &process->target,
						     &thread->thread, stat);
	note_outcome(sampler, process, result);
	if (result != CAPTURE_DONE)
		return;
	recorder_prepare(sampler->recorder, &process->target, &sampler->capturer.stack,
			 thread->thread.task.tid, stat->name, &thread->last);
	recorder_count(sampler->recorder, &thread->last, 1, thread->unsampled_ns);
	thread->unsampled_ns = 0;
	thread->last_is_current = !sampler->options->capture.nonblocking;
}

enum capture_result sampler_capture(struct capturer *capturer, struct tracer *tracer,
				    struct tree_process *process, struct tree_thread *thread,
				    struct proc_stat *stat)
{
	enum capture_result result = CAPTURE_MOVED;

	for (int i = 0; i < CAPTURE_TRIES && result == CAPTURE_MOVED && !tracer->spent; i++) {
		if (!task_read_stat(&thread->thread.task, stat))
			break;
		thread->runnable = stat->state == 'R';
		if (thread->runnable)
			result = capture_running(capturer, tracer, &process->target,
						 &thread->thread, stat);
		else
			result = capture_sleeping(capturer, tracer, &process->target,
						  &thread->thread, stat, &thread->activity);
	}
	return result;
}

struct trial {
	struct capturer *capturer;
	struct tree_process *process;
	size_t next;
	enum capture_result result;
};

static bool is_over(const struct trial *trial)
{
	return trial->next == trial->process->threads.count ||
	       (trial->result == CAPTURE_DONE && trial->capturer->stack.runtime);
}

static void try_threads(struct tracer *tracer, void *context)
{
	struct trial *trial = context;
	struct proc_stat stat;

	while (!is_over(trial) && !tracer->spent) {
		enum capture_result result =
			sampler_capture(trial->capturer, tracer, trial->process,
					trial->process->threads.items[trial->next++], &stat);

		trial->result = trial->result == CAPTURE_DONE ? CAPTURE_DONE : result;
	}
}

enum capture_result sampler_try(struct capturer *capturer, struct tree_process *process)
{
	struct trial trial = { capturer, process, .result = CAPTURE_MOVED };

	while (!is_over(&trial))
		tracer_run(try_threads, &trial);
	return trial.result;
}

static void sample_wall(struct sampler *sampler, struct tracer *tracer,
			struct tree_process *process, struct tree_thread *thread)
{
	struct proc_stat stat;

	if (thread->last_is_current && recorder_knows(sampler->recorder, &thread->last))
		return;

	enum capture_result result =
		sampler_capture(&sampler->capturer, tracer, process, thread, &stat);
	note_outcome(sampler, process, result);
	if (result != CAPTURE_DONE)
		return;
	count_pending(sampler, thread);
	recorder_prepare(sampler->recorder, &process->target, &sampler->capturer.stack,
			 thread->thread.task.tid, stat.name, &thread->last);
	thread->last_is_current = !thread->runnable || !sampler->options->capture.nonblocking;
}

static void note_activity(struct sampler *sampler, struct tree_thread *thread,
			  const struct task_activity *activity)
{
	/* An exec by another thread brings that thread's figures along. */
	int64_t ran = MIN(MAX(activity->run_ns - thread->activity.run_ns, 0),
			  sampler->watched_ns + sampler->interval + KERNEL_TICK_NS);

	if (!sampler->after_gap)
		thread->unsampled_ns += ran;
	thread->stretch_ns = activity->slices - thread->activity.slices <= 1 ? ran : 0;
	thread->activity = *activity;
	thread->active_at = sampler->now;
	thread->last_is_current = false;
}

/* For a thread that sleeps on, this is one short read.  True if it has run.
 * If its stat is read, `counted` gets the number of the process's threads. */
static bool poll_thread(struct sampler *sampler, struct tracer *tracer,
			struct tree_process *process, struct tree_thread *thread, size_t *counted)
{
	struct memory *memory = process->target.space.memory;
	struct task_activity activity;
	struct proc_stat stat;

	if (!thread->active_at) {
		thread->active_at = sampler->now;
		thread->runnable = true;
		thread->counted_ticks = sampler->ticks;
		thread->counted_ns = sampler->watched_ns;
	}
	thread->gone = !task_read_activity(&thread->thread.task, &activity);

	bool has_run = !thread->gone && !task_activity_equal(&activity, &thread->activity);
	bool is_awake = has_run || (!thread->gone && thread->runnable);
	thread->stretch_ns = 0;
	if (has_run)
		note_activity(sampler, thread, &activity);
	if (is_awake) {
		waking_note_activity(&thread->waking, &activity);
		thread->gone = !task_read_stat(&thread->thread.task, &stat);
		thread->runnable = !thread->gone && stat.state == 'R';
		*counted = thread->gone ? 0 : (size_t)stat.threads;
		sampler->shared_cpu |= thread->runnable && stat.cpu == sched_getcpu();
	} else if (!thread->gone) {
		waking_note_sleep(&thread->waking, &thread->thread.task, memory, &activity);
	}

	if (thread->gone)
		close_account(sampler, thread);
	else if (thread->runnable && waking_is_under_way(&thread->waking, memory))
		return has_run;
	else if (sampler->options->idle)
		sample_wall(sampler, tracer, process, thread);
	else
		sample_cpu(sampler, tracer, process, thread, &stat);
	return has_run || thread->gone;
}

void sampler_list_parked(struct capturer *capturer, struct tree_process *process)
{
	struct target *target = &process->target;
	addr_t found[PARKED_MAX];

	while (process->parked.count)
		tree_thread_destroy(process->parked.items[--process->parked.count]);
	for (size_t i = 0; i < target->vms.count; i++) {
		struct vm *vm = target->vms.items[i];

		if (!vm->runtime->list_parked)
			continue;
		page_cache_reset(capturer->cache, target->space.memory);

		size_t count = vm->runtime->list_parked(vm, page_cache_memory(capturer->cache),
							found, PARKED_MAX);
		for (size_t j = 0; j < count; j++)
			(*VEC_PUSH(process->parked) = tree_thread_create(target->pid, 0))->parked =
				found[j];
	}
}

static void sample_parked(struct sampler *sampler, struct tree_process *process)
{
	int64_t start = clock_now();

	if (!process->parked_stale || budget_ready_at(&sampler->parked_budget) > start)
		return;
	process->parked_stale = false;
	for (size_t i = 0; i < process->parked.count; i++)
		count_pending(sampler, process->parked.items[i]);
	sampler_list_parked(&sampler->capturer, process);
	for (size_t i = 0; i < process->parked.count; i++) {
		struct tree_thread *thread = process->parked.items[i];

		capture_still(&sampler->capturer, &process->target, &thread->thread,
			      &THREAD_STATE_UNKNOWN, thread->parked);
		recorder_prepare(sampler->recorder, &process->target, &sampler->capturer.stack, 0,
				 "parked", &thread->last);
		thread->counted_ticks = sampler->ticks;
		thread->counted_ns = sampler->watched_ns;
	}
	budget_spend(&sampler->parked_budget, clock_now(), clock_now() - start);
}

/* Cold threads are numbered as they are met; those in `turn` are polled. */
struct cold_turn {
	size_t next, first, count;
};

static void sample_process(struct sampler *sampler, struct tracer *tracer,
			   struct tree_process *process, struct cold_turn *turn)
{
	bool has_run = !process->threads.count;
	size_t counted = 0;

	if (target_retry_vms(&process->target))
		for (size_t i = 0; i < process->threads.count; i++)
			process->threads.items[i]->last_is_current = false;
	for (size_t i = 0; i < process->threads.count && !tracer->spent; i++) {
		struct tree_thread *thread = process->threads.items[i];
		bool cold = thread->active_at && !thread->runnable &&
			    sampler->now - thread->active_at > COLD_AFTER_NS;

		if (!cold || turn->next++ - turn->first < turn->count || sampler->after_gap)
			has_run |= poll_thread(sampler, tracer, process, thread, &counted);
	}
	process->parked_stale |= has_run || !sampler->ticks;
	if (sampler->options->idle)
		sample_parked(sampler, process);
	/* Only a thread that runs can start another. */
	if (has_run)
		tree_update_threads(process, counted);
	for (size_t i = 0; process->gone && i < process->parked.count; i++)
		count_pending(sampler, process->parked.items[i]);
}

void sampler_tick(struct sampler *sampler, struct tracer *tracer, bool after_gap)
{
	struct tree *tree = sampler->tree;
	int64_t now = clock_now();

	sampler->interval = after_gap ? sampler->recorder->period_ns : now - sampler->now;
	sampler->now = now;
	sampler->after_gap = after_gap;
	sampler->longest_hold_ns = 0;
	sampler->shared_cpu = false;

	struct cold_turn turn = { .first = sampler->cold_turn,
				  .count = MAX(sampler->interval / COLD_POLL_COST_NS,
					       COLD_POLLS_MIN) };
	tree_discover(tree);
	for (size_t i = 0; i < tree->processes.count; i++)
		sample_process(sampler, tracer, tree->processes.items[i], &turn);
	tree_drop_gone(tree);

	sampler->cold_turn = turn.first + turn.count < turn.next ? turn.first + turn.count : 0;
	sampler->ticks++;
	sampler->watched_ns += sampler->interval;
}

void sampler_flush(struct sampler *sampler)
{
	for (size_t i = 0; i < sampler->tree->processes.count; i++) {
		struct tree_process *process = sampler->tree->processes.items[i];

		for (size_t j = 0; j < process->threads.count; j++)
			count_pending(sampler, process->threads.items[j]);
		for (size_t j = 0; j < process->parked.count; j++)
			count_pending(sampler, process->parked.items[j]);
		process->parked_stale = true;
	}
}
