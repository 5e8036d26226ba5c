#include "remote/observe/observer.h"

#include <sched.h>
#include <sys/param.h>

#define TIME_SLICE_NS (3 * NS_PER_MS) /* at most, for a thread that has rivals */

struct observation observer_read_clocks(struct task *task, int64_t now)
{
	struct task_activity activity = { 0 };
	bool is_there = task_read_activity(task, &activity);

	return (struct observation){ now, activity.run_ns, activity.queued_ns, activity.slices,
				     .state = is_there ? THREAD_RUNNABLE : THREAD_GONE };
}

static struct task_activity activity_of(const struct observation *seen)
{
	return (struct task_activity){ seen->run_ns, seen->switches, seen->queued_ns };
}

/* This saves a read for the commonest thread, one that is simply busy. */
static bool has_kept_its_cpu(const struct observation *seen, const struct observation *last)
{
	int64_t most_of_interval = MAX((seen->now_ns - last->now_ns) / 2, TIME_SLICE_NS);

	return last->now_ns && seen->switches - last->switches <= 1 &&
	       seen->run_ns - last->run_ns > most_of_interval;
}

static enum run_state state_of_runnable(struct observer *observer, const struct observation *seen,
					bool has_fresh_switches, struct task *task,
					struct tracer *self)
{
	struct task_activity activity = activity_of(seen);

	if (!on_cpu_can_tell())
		return THREAD_RUNNABLE;
	if (has_kept_its_cpu(seen, &observer->last))
		return THREAD_ON_CPU;
	if (!has_fresh_switches && !task_read_switches(task, &observer->switches))
		return THREAD_ON_CPU;

	bool is_on = on_cpu_check(&observer->on_cpu, &activity, &observer->switches,
				  seen->shares_cpu ? self : NULL);
	return is_on ? THREAD_ON_CPU : THREAD_QUEUED;
}

static void read_state(struct observer *observer, struct observation *seen, struct task *task,
		       struct memory *memory, struct tracer *self)
{
	struct task_activity activity = activity_of(seen);
	struct task_switches before = observer->switches, *now = &observer->switches;
	bool has_fresh_switches =
		observer->last.state == THREAD_QUEUED && task_read_switches(task, now);
	/* This saves a read for each of many busy threads, beside which lspy gets little CPU time.
	 */
	bool has_stayed = has_fresh_switches && observer->was_runnable_after_switches &&
			  now->sleeps == before.sleeps && now->migrations == before.migrations;

	observer->was_runnable_after_switches = has_fresh_switches;
	waking_note_activity(&observer->waking, &activity);
	observer->has_fresh_stat = !has_stayed && task_read_stat(task, &observer->stat);
	if (!has_stayed && (!observer->has_fresh_stat || observer->stat.state != 'R')) {
		seen->state = observer->has_fresh_stat ? THREAD_ASLEEP : THREAD_GONE;
		return;
	}
	seen->shares_cpu = observer->stat.cpu == sched_getcpu();
	seen->is_in_timeout = waking_is_under_way(&observer->waking, memory);
	seen->state = state_of_runnable(observer, seen, has_fresh_switches, task, self);
}

const struct observation *observer_look(struct observer *observer, struct task *task,
					struct memory *memory, struct tracer *self, int64_t tick_ns)
{
	struct observation seen = observer_read_clocks(task, tick_ns), *last = &observer->last;
	struct task_activity activity = activity_of(&seen);
	/* A thread cannot leave its sleep or its run queue without a switch. */
	bool stays = last->now_ns && seen.switches == last->switches &&
		     seen.run_ns == last->run_ns &&
		     (last->state == THREAD_ASLEEP || last->state == THREAD_QUEUED);

	observer->has_fresh_stat = false;
	observer->has_run = seen.state == THREAD_GONE || !stays;
	if (!observer->has_run) {
		last->now_ns = tick_ns;
		if (last->state == THREAD_ASLEEP)
			waking_note_sleep(&observer->waking, task, memory, &activity);
		return last;
	}
	if (seen.state != THREAD_GONE)
		read_state(observer, &seen, task, memory, self);
	*last = seen;
	return last;
}
