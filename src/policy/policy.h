/* policy.h - whom to look at, whom to stop, what a sample weighs, and when the next tick is.
 *
 * This folder is pure: it makes no system call and reads no clock, so tests/sim can play it against
 * a machine whose truth is known.  A tick goes like this:
 *
 *	policy_begin_tick
 *	for each thread for which policy_polls:
 *		policy_choose; and unless that is ACTION_SKIP, capture the thread and then
 *		policy_note; and if that is true, policy_add_sample
 *	policy_end_tick */
#pragma once

#include "src/policy/may_stop.h"
#include "src/policy/pace.h"
#include "src/policy/sleepers.h"
#include "src/policy/unsampled.h"

struct policy_config {
	int64_t period_ns;
	double max_overhead; /* a share of the time */
	double cpu_quota;    /* of lspy's own cgroup, in CPUs; 0 if it has none */
	bool is_wall;
	bool hides_short_runs; /* The kernel's counters may miss a run between two looks. */
};

struct policy {
	struct policy_config config;
	struct ledger ledger;
	struct unsampled unsampled; /* of all processes */
	struct pace pace;
	struct budget quota;
	struct stop_gate gate;
	struct sleepers sleepers;
	struct observation self;
	int64_t may_move_at;

	/* The present tick, or the last. */
	struct policy_tick {
		int64_t held_ns, longest_hold_ns, captured_at;
		int64_t runnable, captured; /* threads */
		bool follows_gap;           /* lspy was suspended, and that time is left out */
		bool is_late;               /* lspy had to wait for a CPU. */
		bool shares_cpu;            /* A thread wanted the CPU that lspy was on. */
		bool should_move;           /* lspy is to go to another CPU after the tick. */
	} tick;

	/* The caller may clear these. */
	struct policy_totals {
		int64_t ticks, runnable_ticks;
		int64_t held_ns, gap_ns, starved_ns;
		int64_t doubted_ns; /* of samples that were kept for want of fair ones */
		bool was_over_budget, was_near_quota;
	} totals;
};

/* All zeroes is one that has just been born. */
struct process_policy {
	struct unsampled unsampled;
	int64_t booked_ns; /* how much of its CPU clock is in an account or the pool, or left out */
	int64_t hidden_ns; /* the rest at the last reading, of threads that ended or were never seen
			    */
	int64_t clock_ns, clock_due_at;
};

/* All zeroes is one that has just been born. */
struct thread_policy {
	struct observation last;
	bool is_known;
	bool has_moved;     /* since its last sample */
	bool was_queued;    /* at its last poll, also if only its slow stop has shown that */
	bool ran_at_sample; /* Its last one shows what it was running, not where it lost its CPU. */
	int64_t sampled_at;
	int64_t queued_ns; /* the kernel's figure, and the wait that it is in */
	int64_t watched_run_ns, watched_queued_ns; /* what lspy has seen of each */
	struct budget holds;
	struct sleeper sleeper;
	struct account account;
};

enum action {
	ACTION_SKIP,
	ACTION_READ, /* Capture it, but without a stop. */
	ACTION_STOP, /* if that is needed and harmless */
};

/* What a capture has cost and found. */
struct outcome {
	int64_t now_ns;
	int64_t held_ns, waited_ns; /* The latter is for the thread to stop. */
	bool has_stack;

	bool is_asleep;
	int64_t run_ns; /* a sleeper's counters, which the capture may have moved */
	uint64_t switches;

	/* Where a stop has found a running thread. */
	bool is_in_call, is_in_wait; /* The latter is a call such as epoll_wait. */
	uint64_t switches_at_stop;   /* if the stop was slow to come from another CPU; or else 0 */
};

/* The first tick is due at `now`. */
void policy_init(struct policy *policy, const struct policy_config *config,
		 void (*emit)(struct ledger *ledger, const struct charge *charge), int64_t now);
void policy_deinit(struct policy *policy);

/* `self` is lspy's own sampling thread. */
void policy_begin_tick(struct policy *policy, const struct observation *self);

/* Call once a tick for each thread.  Those that have long been asleep take turns. */
bool policy_polls(struct policy *policy, const struct thread_policy *thread);

enum action policy_choose(struct policy *policy, struct process_policy *process,
			  struct thread_policy *thread, const struct observation *seen);

/* Whether the stack is to be kept. */
bool policy_note(struct policy *policy, struct thread_policy *thread,
		 const struct outcome *outcome);
void policy_add_sample(struct policy *policy, struct thread_policy *thread,
		       const struct sample *sample);

/* lspy has used `worked_ns` of CPU time for the tick, and holds that failed have taken `failed_ns`.
 * This sets pace.next_tick. */
void policy_end_tick(struct policy *policy, int64_t now, int64_t worked_ns, int64_t failed_ns);

/* These are in books.c.  The first two are for the start and the end of a recording. */
void policy_skip_past(struct policy *policy, struct thread_policy *thread,
		      struct process_policy *process, const struct observation *seen);
void policy_book_times(struct policy *policy, struct process_policy *process,
		       struct thread_policy *thread, const struct observation *seen);

/* A hold is in neither of the kernel's counters.  Without lspy the thread would have run for some
 * of that time, and waited for a CPU for the rest. */
void policy_book_hold(struct policy *policy, struct thread_policy *thread, int64_t held_ns);

/* The process's CPU clock also has the time of threads that have ended.  It is lost when the
 * process is reaped, so it is read as the recording goes on.  With `is_left_out`, what it has
 * gained is not part of the profile. */
bool policy_wants_clock(const struct policy *policy, const struct process_policy *process);
void policy_book_clock(const struct policy *policy, struct process_policy *process,
		       int64_t clock_ns, bool is_left_out);

/* These emit all that is pending.  The last two return the time that is to go under a marker.
 * A process that `stands_alone` keeps what it cannot settle, and does not pool it with others. */
void policy_settle_thread(struct policy *policy, struct process_policy *process,
			  struct thread_policy *thread, bool has_ended);
int64_t policy_settle_process(struct policy *policy, struct process_policy *process,
			      bool stands_alone);
int64_t policy_settle(struct policy *policy);

/* How much of the process's CPU time is in a profile, or was left out on purpose. */
int64_t policy_accounted_ns(const struct process_policy *process);

void thread_policy_deinit(struct thread_policy *thread);
