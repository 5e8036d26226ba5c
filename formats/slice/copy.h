/* copy.h - putting sliced stacks into a new profile, under the names that they are shown by. */
#pragma once

#include "formats/slice/facts.h"
#include "formats/slice/slice.h"

struct copier {
	const struct profile *source;
	struct profile *profile; /* the new one */
	enum slice_grouping by;
	bool short_names;

	struct table functions;
	VEC(uint32_t) locations;
};

/* The new profile has the types, times, comments and program of `source`, and no samples. */
void copier_init(struct copier *copier, const struct profile *source, enum slice_grouping by,
		 bool short_names);
void copier_guard(struct copier *copier);

/* Adds `sample` with `stack` in place of its own, and returns its number in the new profile. */
uint32_t copier_add(struct copier *copier, const slice_stack *stack,
		    const struct profile_sample *sample);
