/* pace.h - when the ticks come.
 *
 * The time of a tick must say nothing about what the target will be doing then.  So it is random,
 * and it does not follow from what the last sample found or cost.  To wait out a costly sample
 * before the next one would break that: in a program with a rhythm, the wait after one deep stack
 * can end in the next. */
#pragma once

#include "base/budget.h"

struct pace {
	int64_t period_ns;
	int64_t next_tick;
	struct budget overhead;
	int64_t mean_cost_ns;
	uint64_t dice;
};

/* The first tick is due at `now`.  `max_overhead` is a share of the time. */
void pace_init(struct pace *pace, int64_t period_ns, double max_overhead, int64_t now);

/* Sets the next tick, given the time that the last one took from the target.  Returns false if
 * the rate is lower than asked for. */
bool pace_advance(struct pace *pace, int64_t now, int64_t cost_ns);
