#include "src/sampling/sampler.h"

#include "base/clock.h"
#include "remote/process/cgroup.h"
#include "remote/process/kernel.h"
#include "remote/process/syscalls.h"
#include "remote/sample/live.h"
#include "src/sampling/blockers.h"
#include "src/sampling/reaped.h"

/* A sleep is new if the thread was awake at most this long ago. */
#define NEW_SLEEP_NS (20 * NS_PER_MS)

/* After this long without a tick, the clocks hold much that the profile leaves out. */
#define SUSPENDED_NS NS_PER_SECOND

enum {
	REFUSALS_BEFORE_NOTICE = 20,
};

static void emit(struct ledger *ledger, const struct charge *charge)
{
	recorder_emit(CONTAINER_OF(ledger, struct sampler, policy.ledger)->recorder, charge);
}

static void read_clock(struct sampler *sampler, struct tree_process *process, bool is_left_out)
{
	policy_book_clock(&sampler->policy, &process->policy,
			  proc_read_cpu_clock(process->target.pid), is_left_out);
}

static void start_clocks(struct sampler *sampler, struct tree_process *process)
{
	for (size_t i = 0; i < process->threads.count; i++) {
		struct tree_thread *thread = process->threads.items[i];
		struct observation seen = observer_read_clocks(&thread->thread.task, 0);

		policy_skip_past(&sampler->policy, &thread->policy, &process->policy, &seen);
	}
	read_clock(sampler, process, true);
	reaped_skip_past(sampler->tree, process);
	process->has_past = false;
}

void sampler_init(struct sampler *sampler, const struct sample_options *options, struct tree *tree,
		  struct recorder *recorder)
{
	const struct policy_config config = {
		.period_ns = recorder->period_ns,
		.max_overhead = options->max_overhead,
		.cpu_quota = cgroup_own_cpu_quota(),
		.is_wall = options->idle,
		.hides_short_runs = !kernel_shows_every_run(),
	};

	*sampler = (struct sampler){ tree, recorder, .gauges.recorder = recorder };
	capturer_init(&sampler->capturer, &options->capture);
	policy_init(&sampler->policy, &config, emit, clock_now());
	for (size_t i = 0; i < tree->processes.count; i++)
		start_clocks(sampler, tree->processes.items[i]);
	reaped_start(tree);
	task_sampler_init(&sampler->tasks, &sampler->capturer, &sampler->policy.ledger, recorder,
			  tree, options->tasks);
}

void sampler_deinit(struct sampler *sampler)
{
	capturer_deinit(&sampler->capturer);
	policy_deinit(&sampler->policy);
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

static void record_stack(struct sampler *sampler, struct tree_process *process,
			 struct tree_thread *thread, const struct proc_stat *stat, int64_t began_at)
{
	struct sample_origin origin = { &process->target, thread->thread.task.tid,
					.name = stat->name, .runs = stat->state == 'R',
					.began_at = began_at };
	struct hook *hook = sampler->hook;

	process->refusals = 0;
	process->has_new_stack = true;
	program_names_update(&process->target.names, &process->target.space,
			     sampler->policy.ledger.now);
	if (hook && hook->after)
		hook->after(hook, process, &origin, &sampler->capturer);
	recorder_prepare(sampler->recorder, &origin, &sampler->capturer.stack, &thread->recorded);
	thread->lock_wait = sampler->capturer.stack.lock_wait;
	policy_add_sample(&sampler->policy, &thread->policy, &thread->recorded.sample);
}

static void sample_thread(struct sampler *sampler, struct tracer *tracer,
			  struct tree_process *process, struct tree_thread *thread,
			  struct live_capture *live)
{
	struct capturer *capturer = &sampler->capturer;
	struct hook *hook = sampler->hook;
	int64_t began_at = clock_now();

	if (hook && hook->before)
		hook->before(hook, process, thread->observer.last.shares_cpu);

	enum capture_result result =
		live_capture(capturer, tracer, &process->target, &thread->thread, live);
	const struct outcome outcome = {
		.now_ns = clock_now(),
		.held_ns = capturer->held_ns,
		.waited_ns = live->waited_ns,
		.has_stack = result == CAPTURE_DONE,
		.is_asleep = live->stat.state != 'R',
		.run_ns = live->activity.run_ns,
		.switches = live->activity.slices,
		.is_in_call = live->call >= 0,
		.is_in_wait = syscall_is_wait(live->call),
		.switches_at_stop = live->slices_at_slow_stop,
	};

	if (result == CAPTURE_REFUSED)
		note_refusal(sampler, process);
	if (policy_note(&sampler->policy, &thread->policy, &outcome))
		record_stack(sampler, process, thread, &live->stat, began_at);
}

static void poll_thread(struct sampler *sampler, struct tracer *tracer,
			struct tree_process *process, struct tree_thread *thread)
{
	struct policy *policy = &sampler->policy;
	struct observer *observer = &thread->observer;
	const struct observation before = observer->last;
	pid_t last_used = process->target.live.tid;

	/* Memory is read through a thread's id, and the one that was last used may be gone. */
	process->target.live.tid = thread->thread.task.tid;

	const struct observation *seen =
		observer_look(observer, &thread->thread.task, process->target.space.memory, tracer,
			      policy->ledger.now);
	enum action action = policy_choose(policy, &process->policy, &thread->policy, seen);

	thread->gone = seen->state == THREAD_GONE;
	process->has_run |= observer->has_run;
	if (thread->gone) {
		process->target.live.tid = last_used;
		process->counted_threads = 0;
	} else if (observer->has_run) {
		process->counted_threads = (size_t)observer->stat.threads;
		reaped_note_stat(sampler->tree, process, &observer->stat);
	}
	if (action == ACTION_SKIP)
		return;

	/* So much CPU time without once being seen on a CPU means that lspy has misread the signs.
	 */
	if (seen->state == THREAD_QUEUED && !policy->config.is_wall)
		on_cpu_doubt(&observer->on_cpu);
	sample_thread(
		sampler, tracer, process, thread,
		&(struct live_capture){
			.goal = policy->config.is_wall ? CAPTURE_ANY_STATE : CAPTURE_IF_RUNNING,
			.hold_max_ns =
				action == ACTION_STOP ? stop_gate_longest_wait(&policy->gate) : 0,
			.will_come_back = true,
			.was_just_awake =
				observer->has_run && seen->now_ns - before.now_ns <= NEW_SLEEP_NS,
			.has_stat = observer->has_run,
			.stat = observer->stat,
		});
}

/* Goes on from where the last tracer left off.  False if this one is spent too. */
static bool poll_threads(struct sampler *sampler, struct tracer *tracer,
			 struct tree_process *process)
{
	int64_t tick = sampler->policy.ledger.ticks + 1;

	for (size_t i = 0; i < process->threads.count && !tracer->spent; i++) {
		struct tree_thread *thread = process->threads.items[i];

		if (thread->considered_in != tick &&
		    policy_polls(&sampler->policy, &thread->policy))
			poll_thread(sampler, tracer, process, thread);
		thread->considered_in = tick;
	}
	return !tracer->spent;
}

static void mark_unsampled(struct sampler *sampler, pid_t pid, const char *name, int64_t ns)
{
	recorder_emit_marker(sampler->recorder, pid, name, MARKER_UNSAMPLED_THREADS,
			     sampler->policy.ledger.now, ns);
	sampler->unsampled_threads_ns += ns;
}

static void settle_process(struct sampler *sampler, struct tree_process *process)
{
	pid_t pid = process->target.pid;
	bool has_ended = process->gone || proc_read_cpu_clock(pid) < 0;
	bool is_left_to_parent = has_ended && process->family.has_watched_parent;

	if (has_ended)
		process_tasks_settle(&process->tasks);
	if (sampler->hook && sampler->hook->settle)
		sampler->hook->settle(sampler->hook, process);
	mark_unsampled(
		sampler, pid, process->name,
		policy_settle_process(&sampler->policy, &process->policy, is_left_to_parent));
	if (has_ended)
		reaped_note_end(sampler->tree, process);
}

/* False if the tracer is spent before the process is done. */
static bool sample_process(struct sampler *sampler, struct tracer *tracer,
			   struct tree_process *process)
{
	struct policy *policy = &sampler->policy;
	bool has_new_vm = target_retry_vms(&process->target);

	if (process->has_past)
		start_clocks(sampler, process);
	for (size_t i = 0; has_new_vm && i < process->threads.count; i++)
		process->threads.items[i]->policy.has_moved = true;
	process->has_run |= !process->threads.count;
	if (!poll_threads(sampler, tracer, process))
		return false;

	/* Only a thread that runs can start another, which may be over by the next tick. */
	if (process->has_run || policy->config.hides_short_runs) {
		tree_update_threads(process, process->counted_threads);
		if (!poll_threads(sampler, tracer, process))
			return false;
	}

	if (sampler->hook && sampler->hook->end_tick)
		sampler->hook->end_tick(sampler->hook, process);

	if (policy->config.is_wall && (process->has_run || process->has_new_stack))
		blockers_update(process, sampler->recorder, policy);

	bool wants_clock = process->has_run && policy_wants_clock(policy, &process->policy);
	if (policy->config.is_wall)
		task_sampler_watch(&sampler->tasks, &process->tasks, &process->target,
				   process->has_run);
	else if (wants_clock || process->gone || policy->tick.follows_gap)
		read_clock(sampler, process, policy->tick.follows_gap);
	if (process->gone)
		settle_process(sampler, process);
	gauge_panel_watch(&sampler->gauges, process, sampler->tree, policy->ledger.now);
	process->has_run = process->has_new_stack = false;
	process->counted_threads = 0;
	return true;
}

static void begin_tick(struct sampler *sampler, struct tracer *tracer)
{
	int64_t now = clock_now();

	tracer_read_activity(tracer);
	policy_begin_tick(&sampler->policy,
			  &(struct observation){ now, .queued_ns = tracer->activity.queued_ns,
						 .switches = tracer->activity.slices });
	if (sampler->policy.tick.follows_gap)
		sampler->reaped_before_ns = reaped_unsampled_ns(sampler->tree);
	sampler->is_in_tick = true;
	sampler->next_process = 0;
	tree_discover(sampler->tree);
	gauge_panel_begin_tick(&sampler->gauges);
}

static void end_tick(struct sampler *sampler, struct tracer *tracer)
{
	struct tree *tree = sampler->tree;

	tree_drop_gone(tree);
	if (sampler->policy.tick.follows_gap)
		tree->reaped_ns -= reaped_unsampled_ns(tree) - sampler->reaped_before_ns;
	policy_end_tick(&sampler->policy, clock_now(), tracer_take_cpu_time(tracer),
			tracer->failed_ns);
	if (sampler->policy.tick.should_move)
		tracer_move_to_other_cpu();
	tracer->failed_ns = 0;
	sampler->is_in_tick = false;
	if (sampler->policy.config.is_wall)
		task_sampler_work(&sampler->tasks, sampler->policy.pace.next_tick);
}

int64_t sampler_next_tick(const struct sampler *sampler)
{
	return sampler->is_in_tick ? 0 : sampler->policy.pace.next_tick;
}

void sampler_tick(struct sampler *sampler, struct tracer *tracer)
{
	const struct tree *tree = sampler->tree;

	if (!sampler->is_in_tick)
		begin_tick(sampler, tracer);
	for (; sampler->next_process < tree->processes.count; sampler->next_process++)
		if (!sample_process(sampler, tracer, tree->processes.items[sampler->next_process]))
			return;
	end_tick(sampler, tracer);
}

static bool may_read_clocks(const struct sampler *sampler)
{
	return !sampler->policy.config.is_wall &&
	       clock_now() - sampler->policy.pace.next_tick < SUSPENDED_NS;
}

void sampler_read_clock(struct sampler *sampler, pid_t pid)
{
	struct tree_process *process = tree_find(sampler->tree, pid);

	if (process && may_read_clocks(sampler))
		read_clock(sampler, process, false);
}

static void stop_clocks(struct sampler *sampler, struct tree_process *process)
{
	for (size_t i = 0; i < process->threads.count; i++) {
		struct tree_thread *thread = process->threads.items[i];
		struct observation seen = observer_read_clocks(&thread->thread.task, clock_now());

		thread->gone = seen.state == THREAD_GONE;
		if (!thread->gone)
			policy_book_times(&sampler->policy, &process->policy, &thread->policy,
					  &seen);
	}
	read_clock(sampler, process, false);
}

void sampler_stop(struct sampler *sampler)
{
	bool may_read = may_read_clocks(sampler);

	if (sampler->is_in_tick)
		policy_end_tick(&sampler->policy, clock_now(), 0, 0);
	sampler->is_in_tick = false;
	for (size_t i = 0; may_read && i < sampler->tree->processes.count; i++)
		stop_clocks(sampler, sampler->tree->processes.items[i]);
}

void sampler_flush(struct sampler *sampler)
{
	struct policy *policy = &sampler->policy;
	struct tree *tree = sampler->tree;

	for (size_t i = 0; i < tree->processes.count; i++) {
		struct tree_process *process = tree->processes.items[i];

		for (size_t j = 0; j < process->threads.count; j++) {
			struct tree_thread *thread = process->threads.items[j];

			policy_settle_thread(policy, &process->policy, &thread->policy,
					     thread->gone);
		}
		settle_process(sampler, process);
	}
	mark_unsampled(sampler, tree->root.pid, tree->root.name, policy_settle(policy));
	if (!policy->config.is_wall)
		sampler->unsampled_processes_ns +=
			reaped_settle(tree, sampler->recorder, policy->ledger.now);
}

void sampler_end_profile(struct sampler *sampler)
{
	sampler_flush(sampler);
	for (size_t i = 0; i < sampler->tree->processes.count; i++)
		process_tasks_settle(&sampler->tree->processes.items[i]->tasks);
}

void sampler_begin_profile(struct sampler *sampler)
{
	sampler->policy.ledger.profile++;
	sampler->policy.totals = (struct policy_totals){ 0 };
	sampler->tasks.totals = (struct task_totals){ 0 };
	sampler->unsampled_threads_ns = sampler->unsampled_processes_ns = 0;
	gauge_panel_begin_profile(&sampler->gauges, sampler->tree);
}
