/* budget.h - limiting how often something is done: to a share of the time, or ever more rarely. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Of --max-overhead, as a share of the time. */
#define DEFAULT_OVERHEAD 0.05

struct budget {
	double share;
	int64_t burst_ns; /* the most that can be saved up */
	int64_t even_at;  /* when all that was spent will have been earned */
};

static inline void budget_spend(struct budget *budget, int64_t now, int64_t cost_ns)
{
	if (budget->even_at < now - cost_ns)
		budget->even_at = now - cost_ns;
	budget->even_at += (int64_t)((double)cost_ns / budget->share);
}

/* The earliest time at which more may be spent. */
static inline int64_t budget_ready_at(const struct budget *budget)
{
	return budget->even_at - (int64_t)((double)budget->burst_ns / budget->share);
}

static inline bool budget_allows(const struct budget *budget, int64_t now)
{
	return budget_ready_at(budget) <= now;
}

/* Lets off so much of what was spent that more may be spent by `latest`. */
static inline void budget_forgive(struct budget *budget, int64_t latest)
{
	int64_t excess = budget_ready_at(budget) - latest;

	if (excess > 0)
		budget->even_at -= excess;
}

/* When to try again something that has not helped yet.  All zeroes is due. */
struct backoff {
	int64_t due_at, interval;
};

struct backoff_rule {
	int64_t first_ns;
	double growth;
	int64_t growth_end_ns; /* an interval this long grows no further */
};

static inline bool backoff_is_due(const struct backoff *backoff, int64_t now)
{
	return backoff->due_at <= now;
}

static inline void backoff_postpone(struct backoff *backoff, struct backoff_rule rule, int64_t now)
{
	if (!backoff->interval)
		backoff->interval = rule.first_ns;
	else if (backoff->interval < rule.growth_end_ns)
		backoff->interval = (int64_t)((double)backoff->interval * rule.growth);
	backoff->due_at = now + backoff->interval;
}
