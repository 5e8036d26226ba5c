#include "remote/process/on_cpu.h"

bool on_cpu_check(struct on_cpu *on_cpu, struct task *task, const struct task_activity *activity,
		  struct task *self, int64_t since_ns)
{
	struct task_switches switches, own;

	if (!task_read_switches(task, &switches))
		return true;
	if (self)
		return !task_read_switches(self, &own) ||
		       own.last_ran - switches.last_ran < since_ns;

	/* The lead is 1 on a CPU and 0 off it, but the kernel misses an arrival now and then. */
	int64_t lead = (int64_t)(activity->slices - switches.count);
	if (!on_cpu->calibrated || lead > on_cpu->lead)
		on_cpu->lead = lead;
	else if (lead < on_cpu->lead - 1)
		on_cpu->lead = lead + 1;
	on_cpu->calibrated = true;
	return lead == on_cpu->lead;
}
