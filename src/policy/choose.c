/* choose.c - one tick: which threads are polled and captured, and what that has cost. */
#include <sys/param.h>

#include "base/clock.h"
#include "src/policy/policy.h"

/* A tick this late, without a wait for a CPU to explain it, means that lspy was suspended. */
#define GAP_NS NS_PER_SECOND

/* An lspy that takes a CPU from a thread has it within this time. */
#define PROMPT_WAKE_UP_NS (100 * NS_PER_US)

/* lspy's own work counts up to this, so that reading a new binary does not stop sampling. */
#define WORK_COUNTED_MAX_NS (5 * NS_PER_MS)

/* Polling every thread of a large pool delays none of them, but it needs a limit too. */
#define SWEEP_WEIGHT 0.25

/* A cgroup that has used up its quota is halted, perhaps in the midst of a hold, for the rest of
 * its period.  So lspy uses half of its quota, and saves up a quarter of one period's. */
#define QUOTA_SHARE 0.5
#define QUOTA_BURST_NS (25 * NS_PER_MS)

/* The pace keeps the mean over the threads within the budget.  One thread whose holds are far
 * longer than the others' may be this far ahead of its own. */
#define THREAD_LEEWAY_NS NS_PER_SECOND

/* How long lspy stays on a CPU whose threads it cannot afford to stop. */
#define STAY_NS (NS_PER_SECOND / 2)

/* How often a long sleeper is read again, where nothing shows that it has not moved. */
#define REREADING_NS (100 * NS_PER_MS)

void policy_init(struct policy *policy, const struct policy_config *config,
		 void (*emit)(struct ledger *ledger, const struct charge *charge), int64_t now)
{
	*policy = (struct policy){
		.config = *config,
		.ledger = { config->is_wall ? &wall_clock : &cpu_clock, emit, config->period_ns,
			    .profile = 1, .now = now },
		.quota = { QUOTA_SHARE * config->cpu_quota,
			   .burst_ns = (int64_t)(config->cpu_quota * QUOTA_BURST_NS) },
	};
	pace_init(&policy->pace, config->period_ns, config->max_overhead, now);
	stop_gate_init(&policy->gate, config->max_overhead);
	sleepers_init(&policy->sleepers);
}

void policy_deinit(struct policy *policy)
{
	unsampled_deinit(&policy->unsampled);
}

void thread_policy_deinit(struct thread_policy *thread)
{
	sleeper_leave_line(&thread->sleeper);
	account_deinit(&thread->account);
}

void policy_begin_tick(struct policy *policy, const struct observation *self)
{
	struct ledger *ledger = &policy->ledger;
	/* A new sampling thread counts from zero. */
	struct observation before =
		self->switches < policy->self.switches ? (struct observation){ 0 } : policy->self;
	int64_t now = self->now_ns, queued_ns = self->queued_ns - before.queued_ns;
	int64_t late_ns = now - policy->pace.next_tick;

	stop_gate_note_own_waits(&policy->gate, now, queued_ns, self->switches - before.switches,
				 policy->tick.longest_hold_ns);
	policy->self = *self;
	policy->tick =
		(struct policy_tick){ .follows_gap = late_ns - queued_ns > GAP_NS,
				      .is_late = MIN(late_ns, queued_ns) > PROMPT_WAKE_UP_NS };
	ledger->interval_ns = now - ledger->now;
	ledger->now = now;
	if (policy->tick.follows_gap) {
		policy->totals.gap_ns += late_ns;
		ledger->interval_ns -= late_ns;
	}
	sleepers_begin_tick(&policy->sleepers, now, ledger->interval_ns);
}

bool policy_polls(struct policy *policy, const struct thread_policy *thread)
{
	return !thread->is_known || thread->last.state != THREAD_ASLEEP ||
	       policy->tick.follows_gap ||
	       sleepers_is_polled(&policy->sleepers, &thread->sleeper, policy->ledger.now);
}

static void note_look(struct policy *policy, struct thread_policy *thread,
		      const struct observation *seen)
{
	const struct observation *last = &thread->last;
	struct ledger *ledger = &policy->ledger;
	bool has_run = seen->run_ns != last->run_ns || seen->switches != last->switches;
	bool is_runnable = seen->state != THREAD_ASLEEP;
	/* In wall time, a job counts even if it does nothing but wait. */
	int64_t least_work_ns = policy->config.is_wall ? ledger->period_ns : 0;

	if (!thread->is_known) {
		wall_clock_open(ledger, &thread->account);
		thread->queued_ns = seen->queued_ns;
		thread->holds = (struct budget){ policy->config.max_overhead,
						 .burst_ns = (int64_t)(policy->config.max_overhead *
								       THREAD_LEEWAY_NS) };
	} else if (has_run && last->state == THREAD_ASLEEP) {
		sleepers_note_waking(&policy->sleepers, &thread->sleeper, ledger->now,
				     MAX(seen->run_ns - last->run_ns, least_work_ns));
	}
	if (thread->was_queued)
		wall_clock_note_queued_tick(&thread->account);
	thread->was_queued = seen->state == THREAD_QUEUED;
	if (is_runnable && seen->switches > last->switches)
		stop_gate_note_target_waits(&policy->gate, seen->queued_ns - last->queued_ns,
					    seen->switches - last->switches);
	if (has_run || !thread->is_known)
		sleepers_note_active(&policy->sleepers, &thread->sleeper, ledger->now);
	/* The counters of a thread on a CPU stand still between the kernel's own ticks. */
	thread->has_moved |= has_run || (is_runnable && seen->state != THREAD_QUEUED);
	thread->is_known = true;
	policy->tick.runnable += is_runnable;
	policy->tick.shares_cpu |= is_runnable && seen->shares_cpu;
}

static bool needs_wall_sample(const struct policy *policy, const struct thread_policy *thread)
{
	int64_t now = policy->ledger.now;

	if (thread->has_moved || !account_has_stack(&policy->ledger, &thread->account))
		return true;
	return policy->config.hides_short_runs && (!sleeper_is_long_asleep(&thread->sleeper, now) ||
						   now - thread->sampled_at >= REREADING_NS);
}

/* One without a CPU is taken only if no fair sample has come for long. */
static bool needs_cpu_sample(const struct policy *policy, const struct thread_policy *thread)
{
	if (thread->last.state == THREAD_QUEUED)
		return cpu_clock_is_overdue(&policy->ledger, thread->account.unsampled_ns);
	return thread->last.state != THREAD_ASLEEP;
}

/* Whether the thread's time would go to a stack that cannot be right, or to none. */
static bool is_pressing(const struct policy *policy, const struct account *account)
{
	if (!policy->config.is_wall)
		return cpu_clock_is_overdue(&policy->ledger, account->unsampled_ns);
	return !account_has_stack(&policy->ledger, account) || account->last.is_asleep;
}

static enum action choose_way(const struct policy *policy, const struct thread_policy *thread)
{
	const struct stop_gate *gate = &policy->gate;
	const struct observation *seen = &thread->last;
	bool lacks_cpu = seen->state == THREAD_QUEUED || seen->shares_cpu;

	if (stop_gate_is_starved(gate, seen->now_ns))
		return ACTION_READ;
	/* The next tick will tell whether lspy is starved. */
	if (policy->tick.longest_hold_ns > stop_gate_longest_wait(gate))
		return ACTION_SKIP;
	if (!budget_allows(&thread->holds, seen->now_ns))
		return ACTION_SKIP;
	if (lacks_cpu &&
	    !budget_allows(&gate->waiting, MAX(seen->now_ns, policy->tick.captured_at)))
		return is_pressing(policy, &thread->account) ? ACTION_READ : ACTION_SKIP;
	return ACTION_STOP;
}

enum action policy_choose(struct policy *policy, struct process_policy *process,
			  struct thread_policy *thread, const struct observation *seen)
{
	if (seen->state == THREAD_GONE) {
		policy_settle_thread(policy, process, thread, true);
		return ACTION_SKIP;
	}
	note_look(policy, thread, seen);
	policy_book_times(policy, process, thread, seen);

	bool is_needed = policy->config.is_wall ? needs_wall_sample(policy, thread)
						: needs_cpu_sample(policy, thread);
	return is_needed && !seen->is_in_timeout ? choose_way(policy, thread) : ACTION_SKIP;
}

/* A thread that has lost its CPU stands where it lost it.  That is often just behind a system call,
 * since calls are where the kernel notices that a time slice is over.  Such a sample would charge
 * the call with CPU time that it never used. */
static bool is_placed_by_scheduler(const struct policy *policy, const struct observation *seen,
				   const struct outcome *outcome)
{
	if (!outcome->is_in_call)
		return false;
	/* If lspy woke late on the thread's CPU, it ran only because the thread entered a call. */
	if (policy->tick.is_late && seen->shares_cpu)
		return true;
	/* The thread had lost its CPU by the time of the stop. */
	if (outcome->switches_at_stop > seen->switches)
		return true;
	/* Where nothing tells, a thread in a wait has most likely been woken and has no CPU yet. */
	return seen->state == THREAD_RUNNABLE && outcome->is_in_wait;
}

/* An unfair sample is dropped, and its time goes to the next, unless there has been none for long.
 */
static bool is_kept(struct policy *policy, const struct thread_policy *thread,
		    const struct outcome *outcome)
{
	int64_t unsampled_ns = thread->account.unsampled_ns;

	if (policy->config.is_wall || !is_placed_by_scheduler(policy, &thread->last, outcome))
		return true;
	if (!cpu_clock_is_overdue(&policy->ledger, unsampled_ns))
		return false;
	policy->totals.doubted_ns += unsampled_ns;
	return true;
}

/* Where the kernel does not tell a queued thread from a running one, every sample must do. */
static bool shows_what_ran(const struct policy *policy, const struct thread_policy *thread,
			   const struct outcome *outcome)
{
	if (thread->last.state == THREAD_RUNNABLE)
		return true;
	return !thread->was_queued && !is_placed_by_scheduler(policy, &thread->last, outcome);
}

bool policy_note(struct policy *policy, struct thread_policy *thread, const struct outcome *outcome)
{
	policy->tick.longest_hold_ns = MAX(policy->tick.longest_hold_ns, outcome->held_ns);
	policy->tick.held_ns += outcome->held_ns;
	policy->tick.captured += outcome->held_ns > 0;
	policy->tick.captured_at = outcome->now_ns;
	budget_spend(&thread->holds, outcome->now_ns, outcome->held_ns);
	budget_spend(&policy->gate.waiting, outcome->now_ns, outcome->waited_ns);
	thread->was_queued |= outcome->switches_at_stop > thread->last.switches;
	if (!outcome->is_asleep)
		policy_book_hold(policy, thread, outcome->held_ns);
	if (!outcome->has_stack || !is_kept(policy, thread, outcome))
		return false;

	thread->has_moved = false;
	thread->ran_at_sample = shows_what_ran(policy, thread, outcome);
	thread->sampled_at = policy->ledger.now;
	if (outcome->is_asleep) {
		thread->last.run_ns = outcome->run_ns;
		thread->last.switches = outcome->switches;
	}
	return true;
}

void policy_add_sample(struct policy *policy, struct thread_policy *thread,
		       const struct sample *sample)
{
	struct sample judged = *sample;

	judged.is_unfair = !sample->is_asleep && !thread->ran_at_sample;
	if (policy->config.hides_short_runs && sample->stack != thread->account.last.stack)
		sleepers_note_active(&policy->sleepers, &thread->sleeper, policy->ledger.now);
	policy->ledger.clock->add_sample(&policy->ledger, &thread->account, &judged);
}

static int64_t mean_hold(const struct policy_tick *tick)
{
	return tick->held_ns / MAX(MAX(tick->runnable, tick->captured), 1);
}

/* What the tick has taken from each thread. */
static int64_t cost_of_tick(const struct policy *policy, int64_t worked_ns)
{
	int64_t counted_ns = 0;

	/* On a shared CPU, all that lspy does is time that the target does not get. */
	if (policy->tick.shares_cpu)
		counted_ns = worked_ns;
	else if (sleepers_were_swept(&policy->sleepers))
		counted_ns = (int64_t)(SWEEP_WEIGHT * (double)worked_ns);
	return MAX(mean_hold(&policy->tick), MIN(counted_ns, WORK_COUNTED_MAX_NS));
}

static void keep_within_quota(struct policy *policy, int64_t now, int64_t worked_ns)
{
	if (!policy->config.cpu_quota)
		return;
	budget_spend(&policy->quota, now, MIN(worked_ns, WORK_COUNTED_MAX_NS));
	if (budget_allows(&policy->quota, now))
		return;
	/* The schedule goes on from there. */
	policy->pace.next_tick = MAX(policy->pace.next_tick, budget_ready_at(&policy->quota));
	policy->totals.was_near_quota = true;
}

/* A thread that lspy pushes off a crowded CPU stops only after all its rivals have run.  If lspy
 * stayed there, those threads would keep their first stack, and that one cut. */
static void consider_moving(struct policy *policy, int64_t now)
{
	bool is_crowded = policy->tick.shares_cpu && !budget_allows(&policy->gate.waiting, now);

	policy->tick.should_move = is_crowded && now >= policy->may_move_at;
	if (policy->tick.should_move)
		policy->may_move_at = now + STAY_NS;
}

void policy_end_tick(struct policy *policy, int64_t now, int64_t worked_ns, int64_t failed_ns)
{
	struct policy_totals *totals = &policy->totals;
	struct ledger *ledger = &policy->ledger;

	keep_within_quota(policy, now, worked_ns);
	consider_moving(policy, now);
	totals->was_over_budget |=
		!pace_advance(&policy->pace, now, cost_of_tick(policy, worked_ns) + failed_ns);
	totals->ticks++;
	totals->runnable_ticks += policy->tick.runnable > 0;
	totals->held_ns += mean_hold(&policy->tick) + failed_ns;
	if (stop_gate_is_starved(&policy->gate, ledger->now))
		totals->starved_ns += ledger->interval_ns;
	policy->tick.follows_gap = false;
	ledger->ticks++;
	ledger->watched_ns += ledger->interval_ns;
}
