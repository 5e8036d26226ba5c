#include "src/policy/pace.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/hash.h"

/* Lesser delays are made up for.  After longer ones the schedule starts afresh. */
#define CATCH_UP_NS (5 * NS_PER_MS)

/* Sampling may be this far ahead of its budget at the full rate.  From there to twice as far, the
 * rate falls evenly to nothing, so that no single sample changes it by much. */
#define LEEWAY_NS (NS_PER_SECOND / 2)

/* Below this share of the rate, it is simpler to wait until the budget allows a tick. */
#define SLOWEST 0.02

enum {
	COSTS_IN_MEAN = 64,
};

void pace_init(struct pace *pace, int64_t period_ns, double max_overhead, int64_t now)
{
	*pace = (struct pace){
		.period_ns = period_ns,
		.next_tick = now,
		.overhead = { .share = max_overhead,
			      .burst_ns = (int64_t)(max_overhead * LEEWAY_NS) },
		.dice = (uint64_t)now,
	};
}

/* From half to one and a half periods, so that periodic work cannot hide between ticks. */
static int64_t random_interval(struct pace *pace, int64_t period)
{
	pace->dice++;

	uint64_t random = hash_word(hash_word(0, pace->dice), 0);
	return period / 2 + (int64_t)(random % (uint64_t)period);
}

bool pace_advance(struct pace *pace, int64_t now, int64_t cost_ns)
{
	budget_spend(&pace->overhead, now, cost_ns);

	int64_t excess = MAX(budget_ready_at(&pace->overhead) - now, 0);
	double speed = MAX(1 - (double)excess / LEEWAY_NS, SLOWEST);
	int64_t period = (int64_t)((double)pace->period_ns / speed);

	/* The target stands still during a sample.  If the ticks did not, the stacks that cost most
	 * would last longest, and be sampled most.  Taking off the mean keeps the rate. */
	pace->mean_cost_ns += (cost_ns - pace->mean_cost_ns) / COSTS_IN_MEAN;

	int64_t standstill = cost_ns - pace->mean_cost_ns;
	int64_t last_tick = MAX(pace->next_tick, now - CATCH_UP_NS);

	pace->next_tick = last_tick + standstill + random_interval(pace, period);
	pace->next_tick = MAX(pace->next_tick, budget_ready_at(&pace->overhead) - LEEWAY_NS);
	return !excess;
}
