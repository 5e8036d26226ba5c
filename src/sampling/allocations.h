/* allocations.h - estimating who allocates.
 *
 * The growth of a counter between two ticks says nothing about the stack at the second.  Two things
 * do.  One is its growth in a window of some microseconds just before the sample.  The other is
 * that a Lua collector works in step with allocation, so samples in it stand under those who
 * allocate.  Either gives weights, which are scaled to the total. */
#pragma once

#include "src/sampling/collector_check.h"
#include "src/sampling/hook.h"

struct allocations {
	struct hook hook;
	const struct ledger *ledger;
	struct recorder *recorder;
	struct table processes;                /* by pid */
	const struct profile_value_type *type; /* NULL until a VM has been met */

	/* The window before the current sample. */
	struct {
		bool is_usable, is_indebted, is_in_cycle;
		double rate; /* for a nanosecond */
	} window;

	struct {
		int64_t samples, disturbed, beside_another;
		int64_t with_growth, in_collector, indebted;
	} counts;
	struct collector_check check;
	bool has_met_other_type;
	bool has_small_steps, has_small_heap; /* by the latest reading */
};

/* From here on, the ledger's recorder gets its values from this hook and not from time. */
void allocations_init(struct allocations *allocations, const struct ledger *ledger,
		      struct recorder *recorder);
void allocations_deinit(struct allocations *allocations);
