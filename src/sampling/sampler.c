#include "src/sampling/sampler.h"

#include <sched.h>
#include <sys/param.h>

#include "base/clock.h"
#include "remote/process/kernel.h"

/* A thread that has not run for this long is polled in turn with its kind, not at every tick. */
#define COLD_AFTER_NS NS_PER_SECOND
#define COLD_POLL_COST_NS (250 * NS_PER_US) /* one such poll for this much time */

#define KERNEL_TICK_NS (10 * NS_PER_MS) /* at most; CPU times lag by this much */
#define TIME_SLICE_NS (3 * NS_PER_MS)   /* at most, for a thread that has rivals */
#define WAKE_UP_NS (50 * NS_PER_US)

/* A sleep is new if the thread was awake at most this long ago. */
#define NEW_SLEEP_NS (20 * NS_PER_MS)

enum {
	COLD_POLLS_MIN = 16,
	REFUSALS_BEFORE_NOTICE = 20,
	/* A thread that uses so many periods of CPU time is all but sure to be sampled. */
	UNSAMPLED_PERIODS_MAX = 6,
};

void sampler_init(struct sampler *sampler, const struct sample_options *options, struct tree *tree,
		  struct recorder *recorder)
{
	*sampler = (struct sampler){
		.options = options,
		.tree = tree,
		.ledger = { .recorder = recorder, .is_wall = options->idle },
	};
	capturer_init(&sampler->capturer, &options->capture);
	task_sampler_init(&sampler->tasks, &sampler->capturer, &sampler->ledger, options->tasks);
}

void sampler_deinit(struct sampler *sampler)
{
	capturer_deinit(&sampler->capturer);
}

void sampler_start(struct sampler *sampler)
{
	for (size_t i = 0; i < sampler->tree->processes.count; i++) {
		struct tree_process *process = sampler->tree->processes.items[i];

		for (size_t j = 0; j < process->threads.count; j++) {
			struct tree_thread *thread = process->threads.items[j];

			task_read_activity(&thread->thread.task, &thread->watch.activity);
		}
	}
	sampler->ledger.now = clock_now();
}

static void note_refusal(struct sampler *sampler, struct tree_process *process)
{
	pid_t pid = process->target.pid;
	struct err err;

	process->refusals++;
	if (process->refusals != REFUSALS_BEFORE_NOTICE)
		return;

	bool is_allowed = access_check(&pid, true, &err);
	if (!is_allowed)
		notices_add(&sampler->tree->catalog->notices, "%s; it is left out while that lasts",
			    err.cause);
}

/* So much CPU time without a sample is no longer chance. */
static bool is_overdue(const struct sampler *sampler, const struct tree_thread *thread)
{
	int64_t period = MAX(sampler->interval, sampler->ledger.recorder->period_ns);

	return thread->account.unsampled_ns > UNSAMPLED_PERIODS_MAX * period + KERNEL_TICK_NS;
}

/* Where the kernel does not tell who has a CPU, a thread that is caught in a wait has most likely
 * been woken, and is still waiting for one.  Its CPU time is left for its next sample. */
static bool was_waiting_for_cpu(const struct sampler *sampler, const struct tree_thread *thread,
				const struct sighting *sighting)
{
	return !sampler->options->idle && sighting->was_in_wait && !on_cpu_can_tell() &&
	       !is_overdue(sampler, thread);
}

static void sample_thread(struct sampler *sampler, struct tracer *tracer,
			  struct tree_process *process, struct tree_thread *thread,
			  struct sighting *sighting)
{
	struct capturer *capturer = &sampler->capturer;
	enum capture_goal goal = sampler->options->idle ? CAPTURE_ANY_STATE : CAPTURE_IF_RUNNING;
	enum capture_result result =
		capture_live(capturer, tracer, &process->target, &thread->thread, goal, sighting);

	sampler->longest_hold_ns = MAX(sampler->longest_hold_ns, capturer->held_ns);
	sampler->transfers_cut += sighting->transfers_cut;
	if (result == CAPTURE_REFUSED)
		note_refusal(sampler, process);
	if (result != CAPTURE_DONE || was_waiting_for_cpu(sampler, thread, sighting))
		return;

	struct sample_origin origin = { &process->target, thread->thread.task.tid,
					.name = sighting->stat.name };
	struct watch *watch = &thread->watch;

	process->refusals = 0;
	program_names_update(&process->target.names, &process->target.space, sampler->ledger.now);
	account_add_stack(&sampler->ledger, &thread->account, &origin, &capturer->stack);
	watch->runnable = sighting->stat.state == 'R';
	if (!watch->runnable)
		watch->activity = sighting->activity;
	/* A stop shows in a thread's activity.  Without one, it may move and not show it yet. */
	bool was_stopped = capturer->walk.in.view != VIEW_UNHELD;
	watch->has_not_moved = kernel_shows_every_run() && (was_stopped || !watch->runnable);
}

static bool has_cpu(struct sampler *sampler, struct tracer *tracer, struct tree_thread *thread,
		    const struct proc_stat *stat)
{
	struct watch *watch = &thread->watch;

	/* It has kept a CPU for most of the time since the last tick. */
	if (watch->unbroken_ns > MAX(sampler->interval / 2, TIME_SLICE_NS))
		return true;
	/* The calibration must be off. */
	if (is_overdue(sampler, thread)) {
		watch->on_cpu.calibrated = false;
		return true;
	}
	return on_cpu_check(&watch->on_cpu, &thread->thread.task, &watch->activity,
			    stat->cpu == sched_getcpu() ? &tracer->self : NULL,
			    clock_now() - sampler->ledger.now + WAKE_UP_NS);
}

static bool is_due(struct sampler *sampler, struct tracer *tracer, struct tree_process *process,
		   struct tree_thread *thread, const struct proc_stat *stat)
{
	struct watch *watch = &thread->watch;

	if (watch->runnable && waking_is_under_way(&watch->waking, process->target.space.memory))
		return false;
	if (sampler->options->idle)
		return !watch->has_not_moved ||
		       !account_has_stack(&sampler->ledger, &thread->account);
	return watch->runnable && !watch->has_not_moved && has_cpu(sampler, tracer, thread, stat);
}

static void note_activity(struct sampler *sampler, struct tree_thread *thread,
			  const struct task_activity *activity)
{
	struct watch *watch = &thread->watch;
	/* An exec by another thread brings that thread's figures along, which may be any. */
	int64_t most = sampler->ledger.watched_ns + sampler->interval + KERNEL_TICK_NS;
	int64_t ran = MIN(MAX(activity->run_ns - watch->activity.run_ns, 0), most);
	bool in_one_piece = activity->slices == watch->activity.slices ||
			    activity->slices == watch->activity.slices + 1;

	if (!sampler->after_gap)
		account_charge_cpu(&sampler->ledger, &thread->account, ran);
	watch->unbroken_ns = in_one_piece ? ran : 0;
	watch->activity = *activity;
	watch->active_at = sampler->ledger.now;
	watch->has_not_moved = false;
}

/* What polling has shown of one process in this tick. */
struct news {
	bool has_run;
	size_t threads; /* their number, if a thread's stat was read; otherwise 0 */
};

/* For a thread that sleeps on, this is one short read.  False if the thread is gone. */
static bool look_at(struct sampler *sampler, struct tree_process *process,
		    struct tree_thread *thread, struct sighting *sighting, struct news *news)
{
	struct task *task = &thread->thread.task;
	struct watch *watch = &thread->watch;
	struct task_activity activity;

	if (!task_read_activity(task, &activity))
		return false;

	bool has_run = !task_activity_equal(&activity, &watch->activity);
	bool was_awake = has_run || watch->runnable;

	sighting->was_just_awake =
		was_awake && sampler->ledger.now - watch->looked_at <= NEW_SLEEP_NS;
	watch->looked_at = sampler->ledger.now;
	news->has_run |= has_run;
	watch->unbroken_ns = 0;
	if (has_run)
		note_activity(sampler, thread, &activity);
	if (!was_awake) {
		waking_note_sleep(&watch->waking, task, process->target.space.memory, &activity);
		return true;
	}

	waking_note_activity(&watch->waking, &activity);
	sighting->has_stat = task_read_stat(task, &sighting->stat);
	if (!sighting->has_stat)
		return false;
	watch->runnable = sighting->stat.state == 'R';
	news->threads = (size_t)sighting->stat.threads;
	sampler->shared_cpu |= watch->runnable && sighting->stat.cpu == sched_getcpu();
	return true;
}

static void poll_thread(struct sampler *sampler, struct tracer *tracer,
			struct tree_process *process, struct tree_thread *thread, struct news *news)
{
	struct sighting sighting = { .caution = &thread->watch.caution };
	pid_t last_used = process->target.live.tid;

	/* Memory is read through a thread's id, and the one that was last used may be gone. */
	process->target.live.tid = thread->thread.task.tid;
	if (!thread->watch.active_at) {
		thread->watch.active_at = sampler->ledger.now;
		thread->watch.runnable = true;
		account_open(&sampler->ledger, &thread->account);
	}
	thread->gone = !look_at(sampler, process, thread, &sighting, news);
	if (thread->gone) {
		account_close(&sampler->ledger, &thread->account);
		*news = (struct news){ .has_run = true };
		process->target.live.tid = last_used;
		return;
	}

	bool due = is_due(sampler, tracer, process, thread, &sighting.stat);
	if (due)
		sample_thread(sampler, tracer, process, thread, &sighting);
}

/* Cold threads are numbered as they are met.  Those from `first` up to `end` are polled. */
struct cold_turn {
	size_t met, first, end;
};

static bool takes_turn(const struct sampler *sampler, const struct watch *watch,
		       struct cold_turn *turn)
{
	bool is_cold = watch->active_at && !watch->runnable &&
		       sampler->ledger.now - watch->active_at > COLD_AFTER_NS;
	size_t number = turn->met;

	if (!is_cold)
		return true;
	turn->met++;
	return sampler->after_gap || (number >= turn->first && number < turn->end);
}

static void sample_process(struct sampler *sampler, struct tracer *tracer,
			   struct tree_process *process, struct cold_turn *turn)
{
	struct news news = { .has_run = !process->threads.count };
	bool has_new_vm = target_retry_vms(&process->target);

	for (size_t i = 0; has_new_vm && i < process->threads.count; i++)
		process->threads.items[i]->watch.has_not_moved = false;
	for (size_t i = 0; i < process->threads.count && !tracer->spent; i++) {
		struct tree_thread *thread = process->threads.items[i];
		bool is_polled = takes_turn(sampler, &thread->watch, turn);

		if (is_polled)
			poll_thread(sampler, tracer, process, thread, &news);
	}
	if (news.has_run)
		process->tasks.is_current = false;
	if (sampler->options->idle)
		task_sampler_sample(&sampler->tasks, &process->tasks, &process->target);
	/* Only a thread that runs can start another. */
	if (news.has_run || !kernel_shows_every_run())
		tree_update_threads(process, news.threads);
	if (process->gone)
		task_accounts_settle(&process->tasks, &sampler->ledger);
}

void sampler_tick(struct sampler *sampler, struct tracer *tracer, bool after_gap)
{
	struct ledger *ledger = &sampler->ledger;
	struct tree *tree = sampler->tree;
	int64_t now = clock_now();

	sampler->interval = after_gap ? ledger->recorder->period_ns : now - ledger->now;
	ledger->now = now;
	sampler->after_gap = after_gap;
	sampler->longest_hold_ns = 0;
	sampler->shared_cpu = false;

	size_t cold_polls = MAX(sampler->interval / COLD_POLL_COST_NS, COLD_POLLS_MIN);
	struct cold_turn turn = { .first = sampler->cold_turn,
				  .end = sampler->cold_turn + cold_polls };
	tree_discover(tree);
	task_sampler_begin_tick(&sampler->tasks);
	for (size_t i = 0; i < tree->processes.count; i++)
		sample_process(sampler, tracer, tree->processes.items[i], &turn);
	task_sampler_end_tick(&sampler->tasks);
	tree_drop_gone(tree);

	sampler->cold_turn = turn.end < turn.met ? turn.end : 0;
	ledger_end_tick(ledger, sampler->interval);
}

void sampler_flush(struct sampler *sampler)
{
	for (size_t i = 0; i < sampler->tree->processes.count; i++) {
		struct tree_process *process = sampler->tree->processes.items[i];

		for (size_t j = 0; j < process->threads.count; j++)
			account_settle(&sampler->ledger, &process->threads.items[j]->account);
		task_accounts_settle(&process->tasks, &sampler->ledger);
		task_accounts_end_profile(&process->tasks);
	}
}

struct trial {
	struct capturer *capturer;
	struct tree_process *process;
	size_t next;
	enum capture_result result;
};

static bool is_over(const struct trial *trial)
{
	bool has_found_vm = trial->result == CAPTURE_DONE &&
			    labels_get(&trial->capturer->stack.labels, LABEL_RUNTIME);

	return has_found_vm || trial->next == trial->process->threads.count;
}

static void try_threads(struct tracer *tracer, void *context)
{
	struct trial *trial = context;
	struct tree_process *process = trial->process;

	for (; !is_over(trial) && !tracer->spent; trial->next++) {
		struct thread *thread = &process->threads.items[trial->next]->thread;
		struct sighting sighting = { 0 };
		enum capture_result result = capture_live(trial->capturer, tracer, &process->target,
							  thread, CAPTURE_ANY_STATE, &sighting);

		if (trial->result != CAPTURE_DONE)
			trial->result = result;
	}
}

enum capture_result sampler_try(struct capturer *capturer, struct tree_process *process)
{
	struct trial trial = { capturer, process, .result = CAPTURE_MOVED };

	while (!is_over(&trial))
		tracer_run(try_threads, &trial);
	return trial.result;
}
