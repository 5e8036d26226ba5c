#include "remote/process/stop_history.h"

#include <string.h>

#include "base/clock.h"
#include "base/guard.h"
#include "remote/process/descriptors.h"
#include "remote/process/kernel.h"
#include "remote/process/syscalls.h"

/* Work that calls nothing leaves the return addresses of the last call in place.  This much CPU
 * time with none in the kernel shows that the call is over. */
#define CALL_IS_OVER_NS (30 * NS_PER_MS)

/* On a busy machine, a thread can stay in a run queue for this long. */
#define RUN_QUEUE_MAX_NS (100 * NS_PER_MS)

enum {
	WASTED_STOPS_MAX = 3,
	KNOWN_CALLS_MAX = 8,
	REACH_MAX = 256 << 10,
};

static bool is_in_reach(const struct known_call *known)
{
	addr_t below = known->call.sp;

	for (size_t i = 0; i < known->returns.count; i++) {
		addr_t sp = known->returns.items[i].sp;

		if (sp <= below || sp - below < sizeof(addr_t))
			return false;
		below = sp;
	}
	return known->returns.count && below - known->call.sp <= REACH_MAX;
}

bool known_calls_add(struct known_calls *calls, struct known_call known)
{
	struct known_call *oldest = calls->calls.items;

	if (!KNOWN_CALLS_WORK || !is_in_reach(&known)) {
		free(known.returns.items);
		return false;
	}
	if (calls->calls.count == KNOWN_CALLS_MAX) {
		free(oldest->returns.items);
		calls->calls.count--;
		memmove(oldest, oldest + 1, calls->calls.count * sizeof *oldest);
	}
	*VEC_PUSH(calls->calls) = known;
	return true;
}

static bool is_in_place(const struct known_call *known, struct memory *memory)
{
	const struct return_address *returns = known->returns.items;
	addr_t start = returns[0].sp - sizeof(addr_t);
	size_t size = returns[known->returns.count - 1].sp - start;
	AUTO(free) char *stack = xmalloc(size);

	if (!mem_read(memory, start, stack, size))
		return false;
	for (size_t i = 0; i < known->returns.count; i++) {
		const char *slot = stack + (returns[i].sp - sizeof(addr_t) - start);

		if (memcmp(slot, &returns[i].pc, sizeof(addr_t)) != 0)
			return false;
	}
	return true;
}

const struct proc_syscall *known_calls_find(const struct known_calls *calls, struct memory *memory)
{
	for (size_t i = calls->calls.count; i--;)
		if (is_in_place(&calls->calls.items[i], memory))
			return &calls->calls.items[i].call;
	return NULL;
}

static void known_calls_clear(struct known_calls *calls)
{
	for (size_t i = 0; i < calls->calls.count; i++)
		free(calls->calls.items[i].returns.items);
	free(calls->calls.items);
}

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
