#include "remote/observe/observer.h"

#include <sched.h>

#include "base/clock.h"
#include "remote/process/kernel.h"

/* Of a thread that has rivals.  A slice ends at a tick of the kernel. */
#define TIME_SLICE_MIN_NS NS_PER_MS
#define TIME_SLICE_MAX_NS OBSERVATION_LAG_NS

#define CONTEXT_SWITCH_NS (2 * NS_PER_US)

enum {
	YOUNG_ARRIVALS_MAX = 64,
};

bool on_cpu_can_tell(void)
{
	return kernel_has(KERNEL_SCHEDSTAT) && kernel_has(KERNEL_SCHED);
}

/* It errs for a thread whose life has just changed, and then learns better. */
static int64_t guess_difference_while_on(const struct task_activity *activity, int64_t difference)
{
	bool mostly_waits = activity->queued_ns > activity->run_ns;

	/* A young thread has hardly drifted, and it may end before anything is learnt of it. */
	if (activity->slices < YOUNG_ARRIVALS_MAX)
		return 1;
	return mostly_waits ? difference + 1 : difference;
}

/* The kernel counts a thread's arrivals on a CPU (in schedstat) and its departures (in sched).
 * A thread that is on a CPU has arrived once more than it has left, and one that waits for a CPU
 * has not.  But the kernel misses an arrival now and then, so the difference drifts, and its two
 * values must be learnt for each thread: the higher one means "on a CPU". */
static bool counts_say_on_cpu(struct on_cpu *on_cpu, const struct task_activity *activity,
			      uint64_t departures)
{
	int64_t difference = (int64_t)(activity->slices - departures);

	if (!on_cpu->calibrated)
		on_cpu->difference_while_on = guess_difference_while_on(activity, difference);
	on_cpu->calibrated = true;

	int64_t difference_while_off = on_cpu->difference_while_on - 1;

	if (difference > on_cpu->difference_while_on)
		on_cpu->difference_while_on = difference;
	else if (difference < difference_while_off)
		on_cpu->difference_while_on = difference + 1; /* arrivals were missed */
	return difference == on_cpu->difference_while_on;
}

void on_cpu_doubt(struct on_cpu *on_cpu)
{
	on_cpu->difference_while_on--;
}

bool on_cpu_has_no_rival(struct on_cpu *on_cpu, const struct observation *seen,
			 const struct observation *last)
{
	if (!last->now_ns || seen->queued_ns - last->queued_ns > TIME_SLICE_MIN_NS)
		on_cpu->run_ns_at_last_wait = seen->run_ns;

	/* One slice can fill most of an interval too.  To stop a thread at the end of it, lspy
	 * would have to wait until all its rivals have had theirs. */
	bool has_outrun_slice = seen->run_ns - on_cpu->run_ns_at_last_wait > TIME_SLICE_MAX_NS;
	bool has_run_mostly = seen->run_ns - last->run_ns > (seen->now_ns - last->now_ns) / 2;

	return has_outrun_slice && has_run_mostly && seen->switches - last->switches <= 1;
}

/* On a shared CPU, the caller has just pushed the thread off, if it was on.  Then the one left and
 * the other came at the same reading of that CPU's clock.  A looser match would take in threads
 * whose time slice has just ended, as it often does in a system call.  The caller has read its own
 * activity since it came. */
static bool ran_until_caller_came(const struct task_switches *switches, struct tracer *self)
{
	return tracer_arrival(self) - switches->last_ran < CONTEXT_SWITCH_NS;
}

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

static enum run_state state_of_runnable(struct observer *observer, const struct observation *seen,
					struct task *task, struct tracer *self)
{
	struct task_activity activity = activity_of(seen);
	struct task_switches switches;

	if (!on_cpu_can_tell())
		return THREAD_RUNNABLE;
	if (on_cpu_has_no_rival(&observer->on_cpu, seen, &observer->last))
		return THREAD_ON_CPU;
	if (!task_read_switches(task, &switches))
		return THREAD_ON_CPU;

	bool is_on = seen->shares_cpu && self
			     ? ran_until_caller_came(&switches, self)
			     : counts_say_on_cpu(&observer->on_cpu, &activity, switches.count);
	return is_on ? THREAD_ON_CPU : THREAD_QUEUED;
}

static void read_state(struct observer *observer, struct observation *seen, struct task *task,
		       struct memory *memory, struct tracer *self)
{
	struct task_activity activity = activity_of(seen);

	waking_note_activity(&observer->waking, &activity);

	bool is_there = task_read_stat(task, &observer->stat);
	if (!is_there || observer->stat.state != 'R') {
		seen->state = is_there ? THREAD_ASLEEP : THREAD_GONE;
		return;
	}
	seen->shares_cpu = observer->stat.cpu == sched_getcpu();
	seen->is_in_timeout = waking_is_under_way(&observer->waking, memory);
	seen->state = state_of_runnable(observer, seen, task, self);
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
