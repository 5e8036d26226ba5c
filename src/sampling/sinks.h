/* sinks.h - the sinks that every recording has. */
#pragma once

#include "src/sampling/event.h"

/* Adds each event to the sums of its profile, from which all files and `top` are made. */
struct sink summing_sink(void);

/* Counts the samples of one profile by how their stacks end, for the closing lines. */
struct tally {
	struct sink sink;
	int64_t samples[WALK_STATUS_COUNT];
};

void tally_init(struct tally *tally);
int64_t tally_total(const struct tally *tally);
