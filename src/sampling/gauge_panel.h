/* gauge_panel.h - when the gauges of each process are read, and what they say together. */
#pragma once

#include "src/sampling/tree.h"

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
