/* merge.h - putting native frames and script frames into one order. */
#pragma once

#include "remote/walk.h"

struct merged {
	VEC(struct merged_frame {
		uint32_t index;               /* into walk->native or walk->script */
		const struct script_run *run; /* NULL for a native frame */
	})
	frames; /* leaf first */
	enum walk_status status;
	VEC(const struct script_run *) runs; /* from leaf to root */
};

/* Places each run at its anchor.  Where one half ends early, what lies beyond
 * is cut, since a stack with a gap would show a call that never happened.  If
 * the halves cannot be joined at all, both are kept and the status says so. */
void merge(const struct walk *walk, struct merged *merged);
