/* endpoints.h - each endpoint's requests: how many, how long, and at which lines.
 *
 * The profile must have been sliced for a table, and the texts here are its own. */
#pragma once

#include "formats/latency.h"
#include "formats/view/cause.h"

#define NO_ENDPOINT "[no endpoint]"

/* The time of one endpoint's requests at one line. */
struct endpoint_line {
	struct cause cause;
	const char *within; /* what most of its slow requests' time there was in; may be NULL */
	double all_ns, slow_ns, typical_ns;
	double extra_ns;       /* what a slow request spends there more than a typical one */
	int64_t slow_requests; /* how many of the examined ones were seen there */
	double within_ns;
};

struct endpoint {
	const char *name;
	struct latency latency;
	double cpu_ns; /* of all its requests */

	/* Slow requests are the slowest 1%, and typical ones those below the slowest 10%.  Each
	 * class is told by the step of `request_age`. */
	int32_t slow_from, typical_below;
	double slow, typical; /* their numbers; `slow` is 0 if sampling cannot tell any apart */
	int64_t examined;     /* slow requests whose samples have the label `request` */

	VEC(struct endpoint_line) lines; /* by their extra time */
	size_t slow_lines;               /* how many of the first have enough to be shown */
};

/* By their total time. */
struct endpoints {
	VEC(struct endpoint) all;
	int64_t mean_gap_ns;
};

void endpoints_init(struct endpoints *endpoints, const struct profile *profile);
void endpoints_guard(struct endpoints *endpoints);
