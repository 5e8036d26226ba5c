#include "remote/process/stop_history.h"

#include "base/clock.h"
#include "remote/process/descriptors.h"
#include "remote/process/kernel.h"
#include "remote/process/syscalls.h"

/* Work that calls nothing leaves the return addresses of the last call in place.  This much CPU
 * time with none in the kernel shows that the call is over. */
#define CALL_IS_OVER_NS (30 * NS_PER_MS)

/* On a busy machine, a thread can stay in a run queue for this long. */
#define RUN_QUEUE_MAX_NS (100 * NS_PER_MS)

enum {
	WASTED_STOPS_MAX = 3
};

void stop_history_clear(struct stop_history *history)
{
	known_calls_clear(&history->transfers);
	known_calls_clear(&history->sleeps);
	*history = (struct stop_history){ 0 };
}

const struct proc_syscall *stop_history_find_transfer(struct stop_history *history,
						      const struct proc_stat *stat,
						      struct memory *memory)
{
	const struct proc_syscall *call = known_calls_find(&history->transfers, memory);

	if (!call || stat->system_ns != history->system_ns)
		history->cpu_ns_in_kernel = stat->cpu_ns;
	history->system_ns = stat->system_ns;
	return stat->cpu_ns - history->cpu_ns_in_kernel < CALL_IS_OVER_NS ? call : NULL;
}

bool stop_history_awaits_wchan(struct stop_history *history, pid_t tid)
{
	bool is_missing = kernel_has(KERNEL_WCHAN) && wchan_is_missing(tid);

	if (!is_missing || !history->wchan_missing_since)
		history->wchan_missing_since = is_missing ? clock_now() : 0;
	return is_missing && clock_now() - history->wchan_missing_since < RUN_QUEUE_MAX_NS;
}

bool stop_history_is_only_guide(void)
{
	return KNOWN_CALLS_WORK && !kernel_has(KERNEL_SYSCALL) && !kernel_has(KERNEL_WCHAN);
}

/* If the thread is truly in state D, a stop only has to wait for the end of its call. */
void stop_history_correct_state(const struct stop_history *history, struct proc_stat *stat)
{
	if (stat->state == 'D' && stop_history_is_only_guide() &&
	    clock_now() - history->released_at < RUN_QUEUE_MAX_NS)
		stat->state = 'R';
}

const struct proc_syscall *stop_history_find_sleep(const struct stop_history *history,
						   struct memory *memory)
{
	const struct proc_syscall *call = known_calls_find(&history->sleeps, memory);

	return call ? call : known_calls_find(&history->transfers, memory);
}

bool stop_history_allows_stop(const struct stop_history *history, pid_t tid,
			      const struct proc_syscall *call, bool is_new)
{
	/* The timeout of epoll_wait may be another than when the call was found. */
	if (call)
		return syscall_find(call->number)->effect != STOP_FAILS &&
		       syscall_survives_stop(tid, call);
	if (history->wasted_stops >= WASTED_STOPS_MAX)
		return false;
	return is_new || !descriptors_allow_timed_wait(tid);
}

void stop_history_add_sleep(struct stop_history *history, pid_t tid, struct known_call known)
{
	bool was_harmless = syscall_survives_stop(tid, &known.call);
	bool is_learnt = known_calls_add(&history->sleeps, known);

	if (!was_harmless && !is_learnt)
		history->wasted_stops++;
}
