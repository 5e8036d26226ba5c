#include "formats/latency.h"

#include <math.h>

/* With a start, no percentile is given below this many gaps, and without one below that many. */
#define FLOOR_WITH_START 0.5
#define FLOOR_WITHOUT_START 2.0

/* Rails's outer middleware has no start yet, and is up to a seventh of a short request. */
#define WITHOUT_START_SHARE_MAX (1.0 / 3)

/* If more requests than this were seen only once, many more may have been missed altogether. */
#define SEEN_ONCE_SHARE_MAX 0.2

#define UNSEEN_SHARE_OF_EXACT 0.02

enum {
	FITTING_ROUNDS = 60,
};

static const double percentile_shares[LATENCY_PERCENTILES] = { 0.5, 0.9, 0.99 };

/* A number of requests for each step. */
struct histogram {
	double at[DURATION_STEPS];
};

void visibility_init(struct visibility *visibility, const struct request_counts *counts)
{
	double gaps = 0, all_ns = 0, shorter_ns = 0;

	for (int32_t step = 0; step < DURATION_STEPS; step++) {
		gaps += (double)counts->gaps[step];
		all_ns += (double)counts->gaps[step] * (double)duration_of_step(step);
	}
	visibility->mean_gap_ns = gaps ? llround(all_ns / gaps) : 0;

	double longer = gaps;
	for (int32_t step = 0; step < DURATION_STEPS; step++) {
		double ns = (double)duration_of_step(step);

		shorter_ns += (double)counts->gaps[step] * ns;
		longer -= (double)counts->gaps[step];
		visibility->chance[step] = gaps ? (shorter_ns + fmax(longer, 0) * ns) / all_ns : 1;
	}
}

/* Shares each request among the steps within its bounds, in proportion to their counts.  Then it
 * divides each step's total by its chance of being seen. */
static void refit(struct histogram *fit, const struct request_count *requests, size_t count,
		  const struct visibility *visibility)
{
	double from_step_on[DURATION_STEPS + 1] = { 0 }, changes[DURATION_STEPS + 1] = { 0 };
	double factor = 0;

	/* From the long end, so that a crowd of short requests does not round away the tail. */
	for (int32_t step = DURATION_STEPS; step--;)
		from_step_on[step] = from_step_on[step + 1] + fit->at[step];
	for (const struct request_count *each = requests; each < requests + count; each++) {
		double within = from_step_on[each->least] - from_step_on[each->most + 1];

		if (!each->has_start || within <= 0)
			continue;
		changes[each->least] += (double)each->count / within;
		changes[each->most + 1] -= (double)each->count / within;
	}
	for (int32_t step = 0; step < DURATION_STEPS; step++) {
		factor += changes[step];
		fit->at[step] *= fmax(factor, 0) / visibility->chance[step];
	}
}

static void fit_bounds(struct histogram *fit, const struct request_count *requests, size_t count,
		       const struct visibility *visibility)
{
	for (int32_t step = 0; step < DURATION_STEPS; step++)
		fit->at[step] = 1;
	for (int round = 0; round < FITTING_ROUNDS; round++)
		refit(fit, requests, count, visibility);
}

static bool was_seen_once(const struct request_count *requests)
{
	return !requests->has_start && !requests->least;
}

static void add_midpoint(struct histogram *histogram, const struct request_count *requests)
{
	int64_t sum = duration_of_step(requests->least) + duration_of_step(requests->most);

	histogram->at[duration_step(sum / 2)] += (double)requests->count;
}

/* A limit of "5 ms" says as much as one of "5.05 ms". */
static int64_t to_one_digit(double ns)
{
	double unit = pow(10, floor(log10(fmax(ns, 1))));

	return llround(round(ns / unit) * unit);
}

static int64_t find_percentile(const struct histogram *histogram, double rank)
{
	int32_t step = 0;
	double below = histogram->at[0];

	while (below < rank && step < DURATION_STEPS - 1) {
		step++;
		below += histogram->at[step];
	}
	return duration_of_step(step);
}

static void describe(struct latency *latency, const struct histogram *histogram, int64_t floor_ns)
{
	double sum = 0, squares = 0;

	for (int32_t step = 0; step < DURATION_STEPS; step++) {
		double ns = (double)duration_of_step(step);

		latency->count += histogram->at[step];
		latency->bars[step / LATENCY_BAR_STEPS] += (float)histogram->at[step];
		sum += histogram->at[step] * ns;
		squares += histogram->at[step] * ns * ns;
	}
	latency->floor_ns = floor_ns;
	latency->count = fmax(latency->count, 1);
	latency->mean_ns = sum / latency->count;

	double variance = squares / latency->count - latency->mean_ns * latency->mean_ns;
	latency->mean_error_ns = sqrt(fmax(variance, 0) / latency->seen);
	for (size_t i = 0; i < LATENCY_PERCENTILES; i++) {
		int64_t ns = find_percentile(histogram, percentile_shares[i] * latency->count);

		/* The requests that went unseen are the shortest, so they could only lower it. */
		latency->percentiles[i] =
			(struct percentile){ ns < floor_ns ? floor_ns : ns,
					     ns < floor_ns || !latency->has_mean };
	}
}

struct latency latency_estimate(const struct request_count *requests, size_t count,
				const struct visibility *visibility)
{
	struct latency latency = { 0 };
	struct histogram histogram = { 0 };
	double without_start = 0, seen_once = 0;

	for (const struct request_count *each = requests; each < requests + count; each++) {
		latency.seen += (double)each->count;
		without_start += each->has_start ? 0 : (double)each->count;
		seen_once += was_seen_once(each) ? (double)each->count : 0;
	}

	bool can_fit = without_start <= WITHOUT_START_SHARE_MAX * latency.seen;
	if (can_fit)
		fit_bounds(&histogram, requests, count, visibility);
	/* The fit has already allowed for the short ones that no look has caught with a start. */
	for (const struct request_count *each = requests; each < requests + count; each++)
		if (!can_fit || (!each->has_start && !was_seen_once(each)))
			add_midpoint(&histogram, each);

	double floor_gaps = can_fit ? FLOOR_WITH_START : FLOOR_WITHOUT_START;
	latency.has_mean = can_fit || seen_once <= SEEN_ONCE_SHARE_MAX * latency.seen;
	describe(&latency, &histogram, to_one_digit(floor_gaps * (double)visibility->mean_gap_ns));
	if (!can_fit)
		latency.kind = COUNT_AT_LEAST;
	else if (fabs(latency.count - latency.seen) > UNSEEN_SHARE_OF_EXACT * latency.count)
		latency.kind = COUNT_ESTIMATED;
	return latency;
}
