/* The kernel counts a thread's arrivals on a CPU (in schedstat) and its departures (in sched).
 * A thread that is on a CPU has arrived once more than it has left, and one that waits for a CPU
 * has not.  But the kernel misses an arrival now and then, so the difference drifts, and its two
 * values must be learnt for each thread: the higher one means "on a CPU". */
#include "remote/observe/on_cpu.h"

#include "remote/process/kernel.h"

enum {
	YOUNG_ARRIVALS_MAX = 64
};

bool on_cpu_can_tell(void)
{
	return kernel_has(KERNEL_SCHEDSTAT) && kernel_has(KERNEL_SCHED);
}

static bool counts_say_on_cpu(struct on_cpu *on_cpu, uint64_t arrivals, uint64_t departures)
{
	int64_t difference = (int64_t)(arrivals - departures);

	/* A young thread has hardly drifted, and it may end before anything is learnt of it. */
	if (!on_cpu->calibrated && arrivals < YOUNG_ARRIVALS_MAX)
		*on_cpu = (struct on_cpu){ .calibrated = true, .difference_while_on = 1 };

	int64_t difference_while_off = on_cpu->difference_while_on - 1;

	if (!on_cpu->calibrated || difference > on_cpu->difference_while_on)
		on_cpu->difference_while_on = difference;
	else if (difference < difference_while_off)
		on_cpu->difference_while_on = difference + 1; /* arrivals were missed */
	on_cpu->calibrated = true;
	return difference == on_cpu->difference_while_on;
}

/* On a shared CPU, the caller has just pushed the thread off, if it was on. */
static bool ran_until_caller_came(const struct task_switches *switches, struct task *self,
				  int64_t since_ns)
{
	struct task_switches own;
	bool is_known = task_read_switches(self, &own);

	return !is_known || own.last_ran - switches->last_ran < since_ns;
}

bool on_cpu_check(struct on_cpu *on_cpu, struct task *task, const struct task_activity *activity,
		  struct task *self, int64_t since_ns)
{
	struct task_switches switches;
	bool is_known = on_cpu_can_tell() && task_read_switches(task, &switches);

	if (!is_known)
		return true;
	if (self)
		return ran_until_caller_came(&switches, self, since_ns);
	return counts_say_on_cpu(on_cpu, activity->slices, switches.count);
}
