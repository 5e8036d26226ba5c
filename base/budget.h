/* budget.h - keeping some activity to a share of the time that passes. */
#pragma once

#include <stdint.h>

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
