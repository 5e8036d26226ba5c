#include "remote/process/caution.h"

#include "base/clock.h"
#include "remote/process/kernel.h"
#include "remote/process/syscalls.h"

/* Work that calls nothing leaves the return addresses of the last call in place.  This much CPU
 * time with none in the kernel shows that the call is over. */
#define CALL_IS_OVER_NS (30 * NS_PER_MS)

/* On a busy machine, a released thread can wait this long for a CPU. */
#define RESUMING_MAX_NS (100 * NS_PER_MS)

enum {
	WASTED_STOPS_MAX = 3
};

void caution_clear(struct caution *caution)
{
	known_calls_clear(&caution->cut_calls);
	known_calls_clear(&caution->sleeps);
	*caution = (struct caution){ 0 };
}

static const struct proc_syscall *find_cut_call(struct caution *caution,
						const struct proc_stat *stat, struct memory *memory)
{
	const struct proc_syscall *call = known_calls_find(&caution->cut_calls, memory);

	if (!call || stat->system_ns != caution->system_ns)
		caution->in_call_since_ns = stat->cpu_ns;
	caution->system_ns = stat->system_ns;
	return stat->cpu_ns - caution->in_call_since_ns < CALL_IS_OVER_NS ? call : NULL;
}

struct transfer_risk caution_judge_running(struct caution *caution, struct task *task,
					   const struct proc_stat *stat, struct memory *memory)
{
	const struct proc_syscall *call = find_cut_call(caution, stat, memory);

	if (call)
		transfer_note_seen(&caution->transfers);

	bool is_foreseen = transfer_is_foreseen(&caution->transfers, task, stat);
	bool is_likely = is_foreseen && caution->transfers.was_last_in_kernel;
	return (struct transfer_risk){
		.forbids_stop = call || is_foreseen,
		.is_inside = call || is_likely,
		.call = call,
	};
}

bool caution_awaits_channel(struct caution *caution, const struct task *task)
{
	bool is_pending = kernel_has(KERNEL_WCHAN) && syscall_channel_is_pending(task);

	if (!is_pending || !caution->pending_since)
		caution->pending_since = is_pending ? clock_now() : 0;
	return is_pending && clock_now() - caution->pending_since < RESUMING_MAX_NS;
}

bool caution_is_blind(void)
{
	return KNOWN_CALLS_WORK && !kernel_has(KERNEL_SYSCALL) && !kernel_has(KERNEL_WCHAN);
}

void caution_note_release(struct caution *caution)
{
	if (caution_is_blind())
		caution->released_at = clock_now();
}

/* If the thread is truly in state D, a stop only has to wait for the end of its call. */
void caution_correct_state(const struct caution *caution, struct proc_stat *stat)
{
	if (stat->state == 'D' && caution->released_at &&
	    clock_now() - caution->released_at < RESUMING_MAX_NS)
		stat->state = 'R';
}

const struct proc_syscall *caution_recall_sleep(const struct caution *caution,
						struct memory *memory)
{
	const struct proc_syscall *call = known_calls_find(&caution->sleeps, memory);

	return call ? call : known_calls_find(&caution->cut_calls, memory);
}

bool caution_allows_blind_stop(struct caution *caution, struct task *task,
			       const struct proc_stat *stat, const struct proc_syscall *recalled,
			       bool is_new)
{
	/* A wait's timeout may be another than when it was learnt. */
	if (recalled && syscall_is_wait(recalled->number))
		return syscall_is_resumed_wait(recalled->number);
	if (recalled)
		return syscall_survives_stop(task, recalled);
	if (caution->wasted_stops >= WASTED_STOPS_MAX)
		return false;
	if (transfer_is_foreseen(&caution->transfers, task, stat))
		return false;
	if (is_new)
		return true;

	struct descriptors open = descriptors_survey(task);
	return open.is_complete && !open.has_timed_wait;
}

void caution_learn_cut(struct caution *caution, struct known_call known)
{
	known_calls_add(&caution->cut_calls, known);
}

void caution_learn_sleep(struct caution *caution, const struct task *task, struct known_call known)
{
	bool was_harmless = syscall_survives_stop(task, &known.call);
	bool is_learnt = known_calls_add(&caution->sleeps, known);

	if (!was_harmless && !is_learnt)
		caution->wasted_stops++;
}
