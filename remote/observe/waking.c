#include "remote/observe/waking.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/hash.h"
#include "remote/process/syscalls.h"

/* What it costs to wake and go back to sleep; 60 us was seen, with cold caches. */
#define IDLE_WAKE_NS (150 * NS_PER_US)

/* Work that calls nothing may leave the stack as it was.  After this much it is sampled anyway. */
#define TRACELESS_MAX_NS (30 * NS_PER_MS)

/* The next call writes here.  Further up are variables that other threads may write. */
enum {
	BELOW_SP = 768,
	ABOVE_SP = 256
};

static uint64_t digest_stack(struct memory *memory, addr_t sp)
{
	uint8_t bytes[BELOW_SP + ABOVE_SP];

	/* Where /proc does not show the stack, all work is traceless. */
	if (!sp || !mem_read(memory, sp - BELOW_SP, bytes, sizeof bytes))
		return 0;
	return hash_bytes(0, bytes, sizeof bytes);
}

void waking_note_sleep(struct waking *waking, struct task *task, struct memory *memory,
		       const struct task_activity *activity)
{
	struct proc_syscall call = { 0 };

	if (waking->examined)
		return;
	waking->examined = true;

	bool has_call = task_read_syscall(task, &call);
	waking->in_socket_call = has_call ? syscall_may_time_out_twice(task->tid, &call)
					  : wchan_may_time_out_twice(task->tid);
	if (!waking->in_socket_call)
		return;
	waking->sp = call.sp;
	waking->stack_digest = digest_stack(memory, call.sp);
	waking->activity = *activity;
}

void waking_note_activity(struct waking *waking, const struct task_activity *activity)
{
	waking->examined = false;
	if (!waking->in_socket_call)
		return;

	int64_t wakes = (int64_t)(activity->slices - waking->activity.slices);
	int64_t worked = activity->run_ns - waking->activity.run_ns - wakes * IDLE_WAKE_NS;
	waking->traceless_ns = MIN(MAX(waking->traceless_ns + worked, 0), 2 * TRACELESS_MAX_NS);
	waking->activity = *activity;
}

bool waking_is_under_way(struct waking *waking, struct memory *memory)
{
	if (waking->in_socket_call && digest_stack(memory, waking->sp) != waking->stack_digest)
		*waking = (struct waking){ 0 };
	return waking->in_socket_call && waking->traceless_ns < TRACELESS_MAX_NS;
}
