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

/* All zeroes is an empty one. */
struct gauge_sums {
	struct memory_sums memory;
	uint64_t objects_made;
	int64_t counted_from, counted_until; /* the time in which those were made */
};

struct recorder;
struct tree;
struct tree_process;

/* When the gauges of each process are read, and what they say together. */
struct gauge_panel {
	const struct recorder *recorder;
	bool keeps_readings; /* for the timeline */
	bool has_read;       /* in this tick */
	struct gauges
		ended; /* of the process that was watched longest, among those that are gone */
	struct gauge_sums departed, departed_since_origin;
	uint64_t first_tick;  /* in the unit of a process's start time */
	struct budget shares; /* for reading those of shared pages */
};

void gauge_panel_begin_tick(struct gauge_panel *panel);

/* Reads one process in a tick at most. */
void gauge_panel_watch(struct gauge_panel *panel, struct tree_process *process,
		       const struct tree *tree, int64_t now);

/* Reads them all, for the end of a profile. */
void gauge_panel_refresh(struct gauge_panel *panel, const struct tree *tree);

void gauge_panel_begin_profile(struct gauge_panel *panel, const struct tree *tree);

/* As memory_lines_write(). */
void gauge_panel_write(const struct gauge_panel *panel, const struct tree *tree, bool since_origin,
		       FILE *out);
