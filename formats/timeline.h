/* timeline.h - reading the moments of a profile: a stretch of time, and each thread's track.
 *
 * A moment of wall time lasts for its amount.  One of CPU time is a point: the tick that took it.
 */
#pragma once

#include "base/strpool.h"
#include "base/table.h"
#include "formats/profile.h"

enum timeline_coverage {
	TIMELINE_NONE,
	TIMELINE_PART, /* It reached its cap, or was merged with a profile that has none. */
	TIMELINE_WHOLE,
};

enum timeline_coverage timeline_coverage(const struct profile *profile);

/* From the profile's start to the end of its last moment. */
int64_t timeline_length_ns(const struct profile *profile);

typedef VEC(struct profile_moment) moment_list;

/* The moments between two times, cut to fit. */
struct stretch {
	moment_list moments;
	int64_t start_unix_ns, duration_ns;
	int64_t (*values)[2]; /* by sample: its count and amount within the stretch */
};

/* The times count from the profile's start.  A `to_ns` of 0 is its end. */
void stretch_init(struct stretch *stretch, const struct profile *profile, int64_t from_ns,
		  int64_t to_ns);
void stretch_guard(struct stretch *stretch);

/* Gives the cursor's sample the values that it has within the stretch.  False if it has none. */
bool stretch_take_values(const struct stretch *stretch, struct profile_cursor *cursor);

struct track {
	const char *name; /* from timeline_thread_name(), or NULL */
	const char *pid;  /* the label's value, or NULL */
	int64_t total;
	moment_list moments;
};

/* The busiest first. */
struct tracks {
	struct table all; /* of struct track */
	struct strpool names;
};

/* Unless `in_time_order`, each of the profile's samples becomes one moment that has no time. */
void tracks_init(struct tracks *tracks, const struct profile *profile, bool in_time_order);
void tracks_guard(struct tracks *tracks);

/* A malloc'd name for the sample's thread, or NULL if it has no such labels. */
char *timeline_thread_name(const struct profile_sample *sample);
