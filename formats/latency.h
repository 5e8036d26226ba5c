/* latency.h - how many requests there were and how long they took, from the bounds of those seen.
 *
 * A short request often falls between two looks, so those that were seen are no fair sample.  One
 * of length d is seen with the chance sum(min(d, gap)) / sum(gap).  The counts are fitted by
 * Turnbull's method for censored and truncated data; docs/internals/requests.md has the details. */
#pragma once

#include "formats/request_counts.h"

/* What the gaps between a profile's looks allow to be seen. */
struct visibility {
	double chance[DURATION_STEPS];
	int64_t mean_gap_ns;
};

void visibility_init(struct visibility *visibility, const struct request_counts *counts);

enum count_kind {
	COUNT_EXACT,
	COUNT_ESTIMATED, /* many requests fell between two looks */
	COUNT_AT_LEAST,  /* such requests cannot be allowed for, since their starts are unknown */
};

enum {
	LATENCY_P50,
	LATENCY_P90,
	LATENCY_P99,
	LATENCY_PERCENTILES,
};

/* For a plot, a few steps of duration make one bar. */
enum {
	LATENCY_BAR_STEPS = 3,
	LATENCY_BARS = DURATION_STEPS / LATENCY_BAR_STEPS,
};

struct latency {
	double count, seen;
	enum count_kind kind;

	struct percentile {
		int64_t ns;
		bool is_bound; /* All that is known is that it lies under `ns`. */
	} percentiles[LATENCY_PERCENTILES];

	/* False if so many requests may have gone unseen that nothing can be given per request. */
	bool has_mean;
	double mean_ns, mean_error_ns; /* The latter is its standard error. */

	/* Numbers of requests.  Below `floor_ns`, sampling cannot tell one duration from another.
	 */
	float bars[LATENCY_BARS];
	int64_t floor_ns;
};

/* `requests` are those of one endpoint, and at least one. */
struct latency latency_estimate(const struct request_count *requests, size_t count,
				const struct visibility *visibility);
