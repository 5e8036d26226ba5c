/* The kernel counts a thread's arrivals on a CPU (in schedstat) and its departures (in sched).
 * A thread that is on a CPU has arrived once more than it has left, and one that waits for a CPU
 * has not.  But the kernel misses an arrival now and then, so the difference drifts, and its two
 * values must be learnt for each thread: the higher one means "on a CPU". */
#include "remote/observe/on_cpu.h"

#include "base/clock.h"
#include "remote/process/kernel.h"

#define CONTEXT_SWITCH_NS (2 * NS_PER_US)

enum {
	YOUNG_ARRIVALS_MAX = 64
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

static bool counts_say_on_cpu(struct on_cpu *on_cpu, const struct task_activity *activity,
			      uint64_t departures)
{
	int64_t difference = (int64_t)(activity->slices - departures);

	if (!on_cpu->calibrated)
		*on_cpu = (struct on_cpu){ true, guess_difference_while_on(activity, difference) };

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

/* On a shared CPU, the caller has just pushed the thread off, if it was on.  Then the one left and
 * the other came at the same reading of that CPU's clock.  A looser match would take in threads
 * whose time slice has just ended, as it often does in a system call. */
static bool ran_until_caller_came(const struct task_switches *switches, struct tracer *self)
{
	return tracer_arrival(self) - switches->last_ran < CONTEXT_SWITCH_NS;
}

bool on_cpu_check(struct on_cpu *on_cpu, const struct task_activity *activity,
		  const struct task_switches *switches, struct tracer *self)
{
	if (self)
		return ran_until_caller_came(switches, self);
	return counts_say_on_cpu(on_cpu, activity, switches->count);
}
