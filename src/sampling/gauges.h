/* gauges.h - how much memory each process has, and what its VM counts, as a recording goes on. */
#pragma once

#include <stdio.h>

#include "formats/profile.h"
#include "remote/target.h"

struct gauge_reading {
	uint64_t resident;
	struct vm_counters vm;
	int64_t vm_read_at; /* 0 if no VM has given any */
};

/* Of one process.  All zeroes has read nothing. */
struct gauges {
	struct gauge_reading origin, first, last; /* `first` is that of the current profile */
	uint64_t generation;
	int64_t began_at, read_at;
};

/* If `timeline` is not NULL, the reading is added to it. */
void gauges_read(struct gauges *gauges, struct target *target, struct profile *timeline);

/* The readings of `processes` in all take about as long as those of a few. */
bool gauges_are_due(const struct gauges *gauges, int64_t now, size_t processes);

/* All zeroes is an empty one. */
struct gauge_sums {
	size_t processes, vms;
	int64_t resident, resident_growth, heap, heap_growth;
	uint64_t collections, collection_ns;
	double objects_per_second;
	bool counts_collections, times_collections;
};

/* Growth is since the start of the profile, or with `since_origin` since that of the recording. */
void gauges_add_to(struct gauge_sums *sums, const struct gauges *gauges, bool since_origin);

/* Up to two lines. */
void gauges_write(const struct gauge_sums *sums, FILE *out);
