/* explain.h - telling the user why a question does not fit a profile. */
#pragma once

#include "base/strpool.h"
#include "formats/slice/slice.h"

/* Adds the keys of the labels that the profile's samples have. */
void explain_collect_labels(struct strpool *keys, const struct profile *profile);

/* Compiles the slice, and checks that every label that it names is among `keys`. */
bool explain_prepare(struct slice *slice, const struct strpool *keys, struct err *err);

/* False if an option left nothing to show.  `profile`, the one that was sliced, may be NULL. */
bool explain_outcome(const struct slice *slice, const struct slice_outcome *outcome,
		     const struct profile *profile, struct err *err);
