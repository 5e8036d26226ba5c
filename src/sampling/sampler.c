#include "src/sampling/sampler.h"

#include <sched.h>
#include <sys/param.h>

#include "base/clock.h"
#include "remote/process/kernel.h"
#include "src/sampling/reaped.h"

#define LATE_MAX_NS (100 * NS_PER_MS)

/* A sleep is new if the thread was awake at most this long ago. */
#define NEW_SLEEP_NS (20 * NS_PER_MS)

#define REREADING ((struct backoff_rule){ .first_ns = 100 * NS_PER_MS })

enum {
	REFUSALS_BEFORE_NOTICE = 20,
};

void sampler_init(struct sampler *sampler, const struct sample_options *options, struct tree *tree,
		  struct recorder *recorder)
{
	*sampler = (struct sampler){
		.options = options,
		.tree = tree,
		.gauges.ledger = &sampler->ledger,
		.ledger = { .recorder = recorder, .is_wall = options->idle },
	};
	sleepers_init(&sampler->sleepers);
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
			thread->watch.charged_until_ns = thread->watch.activity.run_ns;
		}
		uncaught_skip(&process->uncaught, process->target.pid);
	}
	reaped_start(sampler->tree);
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

/* False if the sample is to be dropped. */
static bool admit(struct sampler *sampler, const struct candidate *candidate,
		  const struct account *account, const struct live_capture *sighting)
{
	bool is_in_doubt = !sampler->ledger.is_wall &&
			   fairness_doubts(&sampler->fairness, candidate, sighting);

	if (is_in_doubt && candidate->is_overdue)
		sampler->counts.doubted_ns += account->unsampled_ns;
	return !is_in_doubt || candidate->is_overdue;
}

static void sample_thread(struct sampler *sampler, struct tracer *tracer,
			  struct tree_process *process, struct tree_thread *thread,
			  const struct candidate *candidate, struct live_capture *sighting)
{
	struct capturer *capturer = &sampler->capturer;
	struct hook *hook = sampler->hook;

	if (hook && hook->before)
		hook->before(hook, process, candidate->shares_cpu);

	enum capture_result result =
		live_capture(capturer, tracer, &process->target, &thread->thread, sighting);

	sampler->longest_hold_ns = MAX(sampler->longest_hold_ns, capturer->held_ns);
	if (result == CAPTURE_REFUSED)
		note_refusal(sampler, process);

	bool is_kept =
		result == CAPTURE_DONE && admit(sampler, candidate, &thread->account, sighting);
	if (!is_kept)
		return;

	struct sample_origin origin = { &process->target, thread->thread.task.tid,
					.name = sighting->stat.name };
	struct watch *watch = &thread->watch;
	uint32_t last_stack = thread->account.last.event.stack;

	process->refusals = 0;
	program_names_update(&process->target.names, &process->target.space, sampler->ledger.now);
	if (hook && hook->after)
		hook->after(hook, process, &origin, capturer);
	account_add_stack(&sampler->ledger, &thread->account, &origin, &capturer->stack);
	if (!kernel_shows_every_run() && thread->account.last.event.stack != last_stack)
		sleepers_note_active(&sampler->sleepers, &watch->sleeper, sampler->ledger.now);
	backoff_postpone(&watch->rereading, REREADING, sampler->ledger.now);
	watch->runnable = sighting->stat.state == 'R';
	if (!watch->runnable)
		watch->activity = sighting->activity;
	/* A stop shows in a thread's activity.  Without one, it may move and not show it yet. */
	bool was_stopped = capturer->walk.in.view != VIEW_UNHELD;
	watch->has_not_moved = kernel_shows_every_run() && (was_stopped || !watch->runnable);
}

static bool may_have_moved(const struct watch *watch, int64_t now)
{
	if (!kernel_shows_every_run() && !watch->runnable &&
	    sleeper_is_long_asleep(&watch->sleeper, now))
		return backoff_is_due(&watch->rereading, now);
	return !watch->has_not_moved;
}

static bool is_due(struct sampler *sampler, struct tracer *tracer, struct tree_process *process,
		   struct tree_thread *thread, const struct candidate *candidate)
{
	struct watch *watch = &thread->watch;

	if (watch->runnable && waking_is_under_way(&watch->waking, process->target.space.memory))
		return false;
	if (sampler->options->idle)
		return may_have_moved(watch, sampler->ledger.now) ||
		       !account_has_stack(&sampler->ledger, &thread->account);
	return watch->runnable && !watch->has_not_moved &&
	       fairness_allows(&sampler->fairness, &sampler->ledger, candidate, &tracer->self);
}

/* Charges a thread for its time up to `run_ns`, and returns how much that is. */
static int64_t charge(struct sampler *sampler, struct tree_process *process,
		      struct tree_thread *thread, int64_t run_ns)
{
	struct ledger *ledger = &sampler->ledger;
	/* An exec by another thread brings that thread's figures along, which may be any. */
	int64_t most = ledger->watched_ns + ledger->interval_ns + TASK_CLOCK_LAG_NS;
	int64_t ran = MIN(MAX(run_ns - thread->watch.charged_until_ns, 0), most);

	thread->watch.charged_until_ns = run_ns;
	process->uncaught.booked_ns += ran;
	if (!sampler->after_gap)
		account_charge_cpu(ledger, &thread->account, ran);
	return ran;
}

static void note_activity(struct sampler *sampler, struct tree_process *process,
			  struct tree_thread *thread, const struct task_activity *activity)
{
	const struct ledger *ledger = &sampler->ledger;
	struct watch *watch = &thread->watch;
	int64_t ran = charge(sampler, process, thread, activity->run_ns);
	bool in_one_piece = activity->slices == watch->activity.slices ||
			    activity->slices == watch->activity.slices + 1;
	/* In wall time, a job counts even if it does nothing but wait. */
	int64_t work = ledger->is_wall ? MAX(ran, ledger->recorder->period_ns) : ran;

	if (!watch->runnable)
		sleepers_note_waking(&sampler->sleepers, &watch->sleeper, ledger->now, work);
	sleepers_note_active(&sampler->sleepers, &watch->sleeper, ledger->now);
	watch->unbroken_ns = in_one_piece ? ran : 0;
	watch->activity = *activity;
	watch->has_not_moved = false;
}

/* What polling has shown of one process in this tick. */
struct news {
	bool has_run;
	size_t threads; /* their number, if a thread's stat was read; otherwise 0 */
};

/* For a thread that sleeps on, this is one short read.  False if the thread is gone. */
static bool look_at(struct sampler *sampler, struct tree_process *process,
		    struct tree_thread *thread, struct live_capture *sighting, struct news *news)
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
		note_activity(sampler, process, thread, &activity);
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
	reaped_note_stat(sampler->tree, process, &sighting->stat);
	sampler->found_runnable |= watch->runnable;
	return true;
}

static void poll_thread(struct sampler *sampler, struct tracer *tracer,
			struct tree_process *process, struct tree_thread *thread, struct news *news)
{
	struct live_capture sighting = { sampler->options->idle ? CAPTURE_ANY_STATE
								: CAPTURE_IF_RUNNING,
					 INT64_MAX, .will_come_back = true };
	pid_t last_used = process->target.live.tid;

	/* Memory is read through a thread's id, and the one that was last used may be gone. */
	process->target.live.tid = thread->thread.task.tid;
	if (!thread->watch.looked_at) {
		sleepers_note_active(&sampler->sleepers, &thread->watch.sleeper,
				     sampler->ledger.now);
		thread->watch.runnable = true;
		account_open(&sampler->ledger, &thread->account);
	}
	thread->gone = !look_at(sampler, process, thread, &sighting, news);
	if (thread->gone) {
		uncaught_collect(&process->uncaught, &sampler->ledger, &thread->account, true);
		*news = (struct news){ .has_run = true };
		process->target.live.tid = last_used;
		return;
	}

	const struct candidate candidate = {
		.watch = &thread->watch,
		.task = &thread->thread.task,
		.shares_cpu = sighting.has_stat && sighting.stat.cpu == sched_getcpu(),
		.is_overdue = account_is_overdue(&sampler->ledger, &thread->account),
	};
	bool due = is_due(sampler, tracer, process, thread, &candidate);

	sampler->shared_cpu |= thread->watch.runnable && candidate.shares_cpu;
	if (due)
		sample_thread(sampler, tracer, process, thread, &candidate, &sighting);
}

static void settle_process(struct sampler *sampler, struct tree_process *process)
{
	struct sample_origin origin = { &process->target, .name = process->name };

	task_accounts_settle(&process->tasks, &sampler->ledger);
	if (sampler->hook && sampler->hook->settle)
		sampler->hook->settle(sampler->hook, process);
	if (sampler->ledger.is_wall)
		return;

	uncaught_settle(&process->uncaught, &sampler->ledger, &origin);

	bool is_reaped = proc_read_cpu_clock(process->target.pid) < 0;
	if (process->gone || is_reaped)
		reaped_note_end(sampler->tree, process);
}

/* A short thread would be over by the next tick. */
static void poll_new_threads(struct sampler *sampler, struct tracer *tracer,
			     struct tree_process *process, struct news *news)
{
	tree_update_threads(process, news->threads);
	for (size_t i = 0; i < process->threads.count && !tracer->spent; i++)
		if (!process->threads.items[i]->watch.looked_at)
			poll_thread(sampler, tracer, process, process->threads.items[i], news);
}

static void sample_process(struct sampler *sampler, struct tracer *tracer,
			   struct tree_process *process)
{
	struct news news = { .has_run = !process->threads.count };
	bool has_new_vm = target_retry_vms(&process->target);
	int64_t now = sampler->ledger.now;

	for (size_t i = 0; has_new_vm && i < process->threads.count; i++)
		process->threads.items[i]->watch.has_not_moved = false;
	for (size_t i = 0; i < process->threads.count && !tracer->spent; i++) {
		struct tree_thread *thread = process->threads.items[i];
		bool is_polled =
			thread->watch.runnable || sampler->after_gap ||
			sleepers_is_polled(&sampler->sleepers, &thread->watch.sleeper, now);

		if (is_polled)
			poll_thread(sampler, tracer, process, thread, &news);
	}
	/* Only a thread that runs can start another. */
	if (news.has_run || news.threads || !kernel_shows_every_run())
		poll_new_threads(sampler, tracer, process, &news);
	if (news.has_run)
		process->tasks.is_current = false;

	if (sampler->ledger.is_wall)
		task_sampler_sample(&sampler->tasks, &process->tasks, &process->target);
	else if (sampler->after_gap)
		uncaught_skip(&process->uncaught, process->target.pid);
	else if (process->gone)
		uncaught_read_clock(&process->uncaught, process->target.pid);
	else if (news.has_run)
		uncaught_watch_clock(&process->uncaught, process->target.pid, now);
	if (process->gone)
		settle_process(sampler, process);
	gauge_panel_watch(&sampler->gauges, process, news.has_run, sampler->tree);
}

void sampler_tick(struct sampler *sampler, struct tracer *tracer, int64_t late_ns)
{
	bool after_gap = late_ns > SAMPLER_GAP_NS;
	struct ledger *ledger = &sampler->ledger;
	struct tree *tree = sampler->tree;
	int64_t now = clock_now(), reaped_before_gap = after_gap ? reaped_unsampled_ns(tree) : 0;

	ledger->interval_ns = after_gap ? ledger->recorder->period_ns : now - ledger->now;
	ledger->now = now;
	sampler->after_gap = after_gap;
	sampler->longest_hold_ns = 0;
	sampler->shared_cpu = sampler->found_runnable = false;

	fairness_begin_tick(&sampler->fairness, late_ns);
	ledger->sample_worth_ns = fairness_sample_worth(&sampler->fairness, ledger->interval_ns);
	sleepers_begin_tick(&sampler->sleepers, now, ledger->interval_ns);
	tree_discover(tree);
	gauge_panel_begin_tick(&sampler->gauges);
	task_sampler_begin_tick(&sampler->tasks);
	for (size_t i = 0; i < tree->processes.count; i++)
		sample_process(sampler, tracer, tree->processes.items[i]);
	task_sampler_end_tick(&sampler->tasks);
	tree_drop_gone(tree);

	if (after_gap)
		tree->reaped_ns -= reaped_unsampled_ns(tree) - reaped_before_gap;
	if (sampler->found_runnable)
		sampler->counts.runnable_ticks++;
	sampler->after_gap = false;
	ledger_end_tick(ledger, ledger->interval_ns);
}

/* After a long time without a tick, the clocks hold much that the profile leaves out. */
static bool may_read_clocks(const struct sampler *sampler)
{
	const struct ledger *ledger = &sampler->ledger;

	return !ledger->is_wall &&
	       clock_now() - ledger->now < 2 * ledger->interval_ns + LATE_MAX_NS;
}

void sampler_read_clock(struct sampler *sampler, pid_t pid)
{
	struct tree_process *process = tree_find(sampler->tree, pid);

	if (process && may_read_clocks(sampler))
		uncaught_read_clock(&process->uncaught, pid);
}

static void stop_clocks(struct sampler *sampler, struct tree_process *process)
{
	for (size_t i = 0; i < process->threads.count; i++) {
		struct tree_thread *thread = process->threads.items[i];
		struct task_activity activity;

		thread->gone = !task_read_activity(&thread->thread.task, &activity);
		if (!thread->gone)
			charge(sampler, process, thread, activity.run_ns);
	}
	uncaught_read_clock(&process->uncaught, process->target.pid);
}

void sampler_stop(struct sampler *sampler)
{
	bool may_read = may_read_clocks(sampler);

	for (size_t i = 0; may_read && i < sampler->tree->processes.count; i++)
		stop_clocks(sampler, sampler->tree->processes.items[i]);
}

void sampler_flush(struct sampler *sampler)
{
	for (size_t i = 0; i < sampler->tree->processes.count; i++) {
		struct tree_process *process = sampler->tree->processes.items[i];

		for (size_t j = 0; j < process->threads.count; j++) {
			struct tree_thread *thread = process->threads.items[j];

			uncaught_collect(&process->uncaught, &sampler->ledger, &thread->account,
					 thread->gone);
		}
		settle_process(sampler, process);
		task_accounts_end_profile(&process->tasks);
	}
	if (!sampler->ledger.is_wall)
		reaped_settle(sampler->tree, &sampler->ledger);
}
