/* fairness.h - in CPU mode, keeping out the samples whose place the scheduler has chosen.
 *
 * A thread that has lost its CPU stands where it lost it.  That is often just behind a system call,
 * since calls are where the kernel notices that a time slice is over.  Such a sample would charge
 * the call with time that it never used, so it is not taken, and the time is left for the next. */
#pragma once

#include "remote/sample/live.h"
#include "src/sampling/accounts.h"
#include "src/sampling/watch.h"

/* All zeroes at first. */
struct fairness {
	int64_t usual_lateness_ns; /* of the ticks at which lspy had a CPU at once */
	double late_share;         /* of recent ticks */
	bool is_late;              /* at this tick it had to wait for one */
};

void fairness_begin_tick(struct fairness *fairness, int64_t late_ns);

/* A late tick often gives no sample, so each that is taken stands for more than its interval. */
int64_t fairness_sample_worth(const struct fairness *fairness, int64_t interval_ns);

/* A runnable thread, as the sampler has just seen it. */
struct candidate {
	struct watch *watch;
	struct task *task;
	bool shares_cpu; /* with lspy */
	bool is_overdue; /* it has used so much CPU time without a sample that any will do */
};

/* Before the sample.  `self` is the calling thread. */
bool fairness_allows(const struct fairness *fairness, const struct ledger *ledger,
		     const struct candidate *candidate, struct task *self);

/* After it: whether it found the thread in a call, and the scheduler may be why. */
bool fairness_doubts(const struct fairness *fairness, const struct candidate *candidate,
		     const struct live_capture *sighting);
