#include "remote/process/waking.h"

#include "base/clock.h"
#include "remote/process/syscalls.h"

/* With cold caches in a virtual machine, the way out was seen to take 60 us. */
#define WAY_OUT_NS (150 * NS_PER_US)

void waking_note_sleep(struct waking *waking, const struct task *task,
		       const struct task_activity *activity)
{
	struct proc_syscall call;

	if (waking->examined)
		return;
	*waking = (struct waking){
		.examined = true,
		.in_socket_call =
			task_read_syscall(task, &call) && syscall_is_on_socket(task, &call),
		.run_ns = activity->run_ns,
	};
}

bool waking_is_under_way(struct waking *waking, struct task *task, struct task_activity *activity)
{
	waking->examined = false;
	if (!waking->in_socket_call)
		return false;

	/* CPU time is booked when a thread leaves its CPU, so this one still has it. */
	if (activity->run_ns == waking->run_ns) {
		struct timespec pause = clock_timespec(WAY_OUT_NS);

		nanosleep(&pause, NULL);
		task_read_activity(task, activity);
	}

	int64_t ran = activity->run_ns - waking->run_ns;
	return waking->in_socket_call = ran > 0 && ran < WAY_OUT_NS;
}
