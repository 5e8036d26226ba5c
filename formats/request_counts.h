/* request_counts.h - what sampling has seen of how long requests last.
 *
 * A request lasted longer than its age at the last look that showed it, and less than its age at
 * the next.  Only the number of requests with each pair of bounds is kept.  So the figures take
 * bounded memory, and those of two profiles simply add up.  latency.h turns them into percentiles.
 */
#pragma once

#include <stdbool.h>

#include "base/table.h"

/* Durations are rounded to steps, each 5% longer than the last, from 0.1 ms to nearly four days. */
enum {
	DURATION_STEPS = 450,
};

int32_t duration_step(int64_t ns);
int64_t duration_of_step(int32_t step);

/* The value of the label `request_age`, such as "312ms". */
struct age_text {
	char text[24];
};

struct age_text request_age_text(int32_t step);

/* The step of such a text.  -1 for NULL, and for any other text. */
int32_t request_age_step(const char *text);

struct request_count {
	const char *endpoint; /* "" for requests that have none */
	int32_t least, most;  /* steps */

	/* 0 or 1.  Without a start, the bounds are those of the looks around the request. */
	int64_t has_start;

	int64_t count;
};

/* profile.h has the functions that add to a profile's. */
struct request_counts {
	struct table requests; /* of struct request_count */

	/* How many gaps between two looks had the length of each step. */
	int64_t gaps[DURATION_STEPS];
};

static inline const struct request_count *request_counts_at(const struct request_counts *counts,
							    uint32_t index)
{
	return table_at(&counts->requests, index + 1);
}
