/* gauges.h - how much memory each process has, and what its VM counts, as a recording goes on. */
#pragma once

#include "formats/view/memory_lines.h"
#include "remote/target.h"

struct gauge_reading {
	uint64_t resident;
	uint64_t others_share; /* the part of that which is charged to others who have the pages too
				*/
	struct vm_counters vm;
	int64_t vm_read_at; /* 0 if no VM has given any */
};

/* Of one process.  All zeroes has read nothing. */
struct gauges {
	struct gauge_reading origin, first, last; /* `first` is that of the current profile */
	uint64_t generation;
	int64_t began_at, read_at;
	bool is_newcomer; /* It started during the recording, so all its memory is growth. */
	bool knows_share, has_departed;
};

/* `resident` is 0 for a process that has ended.  If `timeline` is not NULL, the reading is added to
 * it. */
void gauges_read(struct gauges *gauges, struct target *target, uint64_t resident,
		 struct profile *timeline);

/* Follows gauges_read().  It makes the kernel walk all of the process's page tables. */
void gauges_read_share(struct gauges *gauges, const struct target *target);

/* The readings of `processes` in all take about as long as those of a few. */
bool gauges_are_due(const struct gauges *gauges, int64_t now, size_t processes);

/* All zeroes is an empty one. */
struct gauge_sums {
	struct memory_sums memory;
	uint64_t objects_made;
	int64_t counted_from, counted_until; /* the time in which those were made */
};

/* Growth is since the start of the profile, or with `since_origin` since that of the recording.
 * A process that has departed has no memory, and has given back what it had then. */
void gauges_add_to(struct gauge_sums *sums, const struct gauges *gauges, bool since_origin);
