/* books.c - bringing the kernel's clocks into the accounts, so that no time is lost or doubled. */
#include <sys/param.h>

#include "base/clock.h"
#include "src/policy/policy.h"

/* A reading takes longer with each thread, so there are few while nothing is being hidden. */
#define QUIET_CLOCK_EVERY_NS (250 * NS_PER_MS)

void policy_skip_past(struct policy *policy, struct thread_policy *thread,
		      struct process_policy *process, const struct observation *seen)
{
	if (seen->switches)
		stop_gate_note_target_waits(&policy->gate, seen->queued_ns, seen->switches);
	process->booked_ns += seen->run_ns;
	thread->last = *seen;
}

/* The kernel counts a wait only when it is over, which for a starved thread is too late. */
static int64_t time_queued(const struct thread_policy *thread, const struct observation *seen)
{
	const struct observation *last = &thread->last;
	bool is_in_same_wait = last->state == THREAD_QUEUED && seen->run_ns == last->run_ns &&
			       seen->switches == last->switches;

	return is_in_same_wait ? thread->queued_ns + seen->now_ns - last->now_ns : seen->queued_ns;
}

void policy_book_times(struct policy *policy, struct process_policy *process,
		       struct thread_policy *thread, const struct observation *seen)
{
	struct ledger *ledger = &policy->ledger;
	/* An exec by another thread brings that thread's figures along, which may be any. */
	int64_t most = ledger->watched_ns + ledger->interval_ns + OBSERVATION_LAG_NS;
	int64_t run_ns = MIN(MAX(seen->run_ns - thread->last.run_ns, 0), most);
	int64_t queued_ns = MIN(time_queued(thread, seen) - thread->queued_ns, most);

	process->booked_ns += run_ns;
	if (!policy->tick.follows_gap)
		ledger->clock->note_times(&thread->account, run_ns, queued_ns);
	thread->watched_run_ns += run_ns;
	thread->watched_queued_ns += queued_ns;
	thread->queued_ns = time_queued(thread, seen);
	thread->last = *seen;
}

void policy_book_hold(struct policy *policy, struct thread_policy *thread, int64_t held_ns)
{
	int64_t runnable_ns = thread->watched_run_ns + thread->watched_queued_ns;

	if (!policy->config.is_wall || runnable_ns <= 0)
		return;

	double run_share = (double)thread->watched_run_ns / (double)runnable_ns;
	int64_t run_ns = (int64_t)(run_share * (double)held_ns);
	policy->ledger.clock->note_times(&thread->account, run_ns, held_ns - run_ns);
}

bool policy_wants_clock(const struct policy *policy, const struct process_policy *process)
{
	return policy->ledger.now >= process->clock_due_at;
}

void policy_book_clock(const struct policy *policy, struct process_policy *process,
		       int64_t clock_ns, bool is_left_out)
{
	/* A clock that has gone back is that of a new process with the same id. */
	if (policy->config.is_wall || clock_ns < process->clock_ns)
		return;

	int64_t gained_ns = clock_ns - process->booked_ns - process->hidden_ns;
	process->clock_ns = clock_ns;
	if (is_left_out) {
		process->booked_ns += gained_ns;
	} else {
		process->hidden_ns += gained_ns;
		process->unsampled.ns += gained_ns;
	}

	bool hides_time = process->hidden_ns > OBSERVATION_LAG_NS;
	process->clock_due_at = policy->ledger.now + (hides_time ? 0 : QUIET_CLOCK_EVERY_NS);
}

void policy_settle_thread(struct policy *policy, struct process_policy *process,
			  struct thread_policy *thread, bool has_ended)
{
	if (!thread->is_known)
		wall_clock_open(&policy->ledger, &thread->account);
	unsampled_collect(&process->unsampled, &policy->ledger, &thread->account, has_ended);
}

int64_t policy_settle_process(struct policy *policy, struct process_policy *process,
			      bool stands_alone)
{
	return unsampled_settle(&process->unsampled, &policy->ledger,
				stands_alone ? NULL : &policy->unsampled);
}

int64_t policy_accounted_ns(const struct process_policy *process)
{
	return process->booked_ns + process->hidden_ns - MAX(process->unsampled.ns, 0);
}

int64_t policy_settle(struct policy *policy)
{
	return unsampled_settle(&policy->unsampled, &policy->ledger, NULL);
}
