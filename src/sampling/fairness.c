#include "src/sampling/fairness.h"

#include <sys/param.h>

#include "base/clock.h"
#include "remote/process/syscalls.h"

#define TIME_SLICE_NS (3 * NS_PER_MS) /* at most, for a thread that has rivals */
#define WAKE_UP_NS (50 * NS_PER_US)

/* The usual lateness follows the least that is seen, and rises this slowly in between. */
#define LATENESS_RISE 0.02

#define LATE_SHARE_MAX 0.75

enum {
	TICKS_IN_SHARE = 32,
	/* When a late tick has found a thread in a call, so many more leave that thread alone. */
	LATE_TICKS_SKIPPED = 64,
};

void fairness_begin_tick(struct fairness *fairness, int64_t late_ns)
{
	int64_t usual_ns = MAX(fairness->usual_lateness_ns, WAKE_UP_NS);

	fairness->is_late = late_ns > 2 * usual_ns;
	fairness->usual_lateness_ns =
		MIN(late_ns, (int64_t)((1 + LATENESS_RISE) * (double)usual_ns));
	fairness->late_share +=
		((fairness->is_late ? 1 : 0) - fairness->late_share) / TICKS_IN_SHARE;
}

int64_t fairness_sample_worth(const struct fairness *fairness, int64_t interval_ns)
{
	return (int64_t)((double)interval_ns / (1 - MIN(fairness->late_share, LATE_SHARE_MAX)));
}

/* A punctual lspy takes a CPU from the thread, anywhere.  A late one gets it when it is given up.
 */
static bool has_waited_for_thread(const struct fairness *fairness,
				  const struct candidate *candidate)
{
	return fairness->is_late && candidate->shares_cpu;
}

bool fairness_allows(const struct fairness *fairness, const struct ledger *ledger,
		     const struct candidate *candidate, struct task *self)
{
	struct watch *watch = candidate->watch;

	if (has_waited_for_thread(fairness, candidate) && watch->late_ticks_to_skip &&
	    !candidate->is_overdue) {
		watch->late_ticks_to_skip--;
		return false;
	}
	/* It has kept a CPU for most of the time since the last tick. */
	if (watch->unbroken_ns > MAX(ledger->interval_ns / 2, TIME_SLICE_NS))
		return true;
	/* The calibration must be off. */
	if (candidate->is_overdue) {
		watch->on_cpu.calibrated = false;
		return true;
	}
	return on_cpu_check(&watch->on_cpu, candidate->task, &watch->activity,
			    candidate->shares_cpu ? self : NULL,
			    clock_now() - ledger->now + WAKE_UP_NS);
}

bool fairness_doubts(const struct fairness *fairness, const struct candidate *candidate,
		     const struct live_capture *sighting)
{
	if (sighting->call < 0)
		return false;
	if (has_waited_for_thread(fairness, candidate)) {
		candidate->watch->late_ticks_to_skip = LATE_TICKS_SKIPPED;
		return true;
	}
	/* It had to get a CPU again before it could stop. */
	if (sighting->slices_at_slow_stop > candidate->watch->activity.slices)
		return true;
	/* Where nothing tells, a thread in a wait has most likely been woken, and has no CPU yet.
	 */
	return !on_cpu_can_tell() && syscall_is_wait(sighting->call);
}
