/* explain.h - telling the user why a question does not fit a profile. */
#pragma once

#include "base/strpool.h"
#include "formats/slice/slice.h"

/* Names in the order of their arrival.  All zeroes is an empty list. */
struct name_list {
	VEC(const char *) names;
	struct strpool pool;
};

void name_list_add(struct name_list *list, const char *name);
void name_list_guard(struct name_list *list);

/* Adds the keys of the labels that the profile's samples have. */
void explain_collect_labels(struct name_list *keys, const struct profile *profile);

/* Compiles the slice, and checks that every label that it names is among `keys`. */
bool explain_prepare(struct slice *slice, const struct name_list *keys, struct err *err);

/* False if an option left nothing to show.  `profile`, the one that was sliced, may be NULL. */
bool explain_outcome(const struct slice *slice, const struct slice_outcome *outcome,
		     const struct profile *profile, struct err *err);
