/* series.h - keeping the number of a run's label sets small.
 *
 * Pyroscope makes a series of each set, and takes 5,000 from all of a tenant's hosts together. */
#pragma once

#include "base/strpool.h"
#include "formats/profile.h"

enum {
	SERIES_WHOLE_MAX = 100, /* Later sets no longer tell processes and threads apart. */
	SERIES_MAX = 300,       /* Later sets keep only the labels that have few values. */
};

struct series {
	const struct profile_label *fixed; /* those of --label */
	size_t fixed_count;
	struct strpool seen;
};

/* Changes a sample's labels in place into those to send, and returns how many they are. */
size_t series_admit(struct series *series, struct profile_label *labels, size_t count);

void series_deinit(struct series *series);
