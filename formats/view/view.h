/* view.h - a profile and how to show it: what a writer is given. */
#pragma once

#include <stdio.h>

#include "base/resident.h"
#include "formats/slice/slice.h"

struct view {
	const struct profile *profile;
	const struct profile *base; /* to compare with, or NULL */
	struct slice slice;         /* which both have been through */
	int64_t unsliced_total;     /* of `profile` before that; 0 if it is not known */
	bool thread_roots;

	/* Both before the slice, for a writer that slices them in other ways too. */
	const struct profile *unsliced, *unsliced_base;

	/* Of a heap that has just been read, and of its base; otherwise NULL. */
	const struct resident *resident, *base_resident;

	bool json;
	size_t row_limit; /* of a table; 0 for none */
	int columns;      /* of the terminal that a table goes to; 0 for none */
};

/* The file name of the main executable, or "profile". */
const char *view_program(const struct view *view);

/* "native", "lua", "ruby" or "marker". */
const char *view_kind_name(enum profile_kind kind);

struct amount {
	char text[48];
};

/* A value in the profile's unit, for people: "1.25 s", "3.0 MiB", "17". */
struct amount view_amount(const struct profile *profile, int64_t value);
struct amount view_time(int64_t nanoseconds);
struct amount view_bytes(int64_t bytes);

/* The same for programs: the exact number, in the unit that view_unit() names. */
struct amount view_number(const struct profile *profile, int64_t value);
const char *view_unit(const struct profile *profile);

/* With fewer characters than this, a name can hardly be recognised. */
#define VIEW_USEFUL_ROOM 24

/* A malloc'd copy of a frame's label that has at most `room` characters.  A path loses its
 * folders first, and then the label loses its front, so that the file's name and the line stay
 * whole.  If even those do not fit, the function's name is shown alone. */
char *view_fit(const char *label, size_t room);

/* A task's stack is one sample, however long it stands for.  A format that has only counts must
 * write its time in ticks of this length, as the threads have them.  0 if there is no task. */
int64_t view_task_tick_ns(const struct profile *profile);

/* A malloc'd line such as "4.98 s of CPU time in 493 samples over 5.00 s". */
char *view_totals(const struct profile *profile);

static inline double view_percent(int64_t part, int64_t whole)
{
	return whole ? 100.0 * (double)part / (double)whole : 0;
}
