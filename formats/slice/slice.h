/* slice.h - a question put to a profile, and the profile that answers it.
 *
 * Slicing leaves its input alone.  Each sample passes through the steps in slice.c's table. */
#pragma once

#include "formats/profile.h"
#include "formats/slice/patterns.h"

#define SLICE_PATH_SEPARATOR " > "

enum slice_grouping {
	SLICE_BY_FUNCTION,
	SLICE_BY_LINE,
	SLICE_BY_FILE,
	SLICE_BY_PACKAGE,
	SLICE_BY_LABEL,
};

/* What the answer is for. */
enum slice_purpose {
	SLICE_FOR_PROGRAMS, /* Frames and names stay as they were recorded. */
	SLICE_FOR_GRAPH,    /* The runtime's frames are folded, and paths are shortened. */
	SLICE_FOR_TABLE,    /* Likewise, but lines, labels and callers are left to the ranking. */
	SLICE_FOR_BROWSER, /* As for a graph, but inverting and root frames are left to a script. */
};

struct slice_condition {
	char *key;
	const char *value;
	bool negated;
};

/* All zeroes asks for the whole profile. */
struct slice {
	int64_t from_ns, to_ns; /* since the profile's start; a `to_ns` of 0 is its end */
	bool has_stretch;
	int64_t slower_than_ns;
	VEC(struct slice_condition) where;
	struct patterns focus, hide, callers;
	bool all_frames, no_native, app, inverted;
	enum slice_grouping by;
	const char *label; /* for SLICE_BY_LABEL */

	/* These only choose how the answer is shown. */
	bool sort_by_total, absolute, requests, per_request;
};

/* Call it once, before slice_apply(). */
bool slice_compile(struct slice *slice, struct err *err);
void slice_deinit(struct slice *slice);

/* Which option removed the last sample, or matched no frame. */
struct slice_outcome {
	bool in_stretch, has_slow_request;
	bool labels_matched, focus_matched, callers_matched, hide_matched, app_matched;
};

/* Whether slice_apply() would return anything but an equal profile. */
bool slice_changes(const struct slice *slice, enum slice_purpose purpose);

/* Whether it keeps either all of a request's time or none.  Otherwise the time that is left says
 * nothing about the number of requests, and the answer has no counts of them. */
bool slice_keeps_whole_requests(const struct slice *slice);

/* Returns a new profile.  If it is to be compared with a `peer`, both must shorten a path alike.
 * What matched is added to `outcome`.  Either may be NULL. */
struct profile *slice_apply(const struct slice *slice, enum slice_purpose purpose,
			    const struct profile *profile, const struct profile *peer,
			    struct slice_outcome *outcome);

/* The same.  `numbers`, which is indexed by the number of a sample of `profile` and starts as
 * zeroes, gets that sample's number in the new profile, unless it was dropped. */
struct profile *slice_apply_numbered(const struct slice *slice, enum slice_purpose purpose,
				     const struct profile *profile, const struct profile *peer,
				     struct slice_outcome *outcome, uint32_t *numbers);

/* The malloc'd name under which --by shows a sample: the label's value, or "[no KEY]". */
char *slice_label_name(const struct profile_sample *sample, const char *key);
