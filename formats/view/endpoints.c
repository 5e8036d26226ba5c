#include "formats/view/endpoints.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/label_rules.h"

#define SLOW_SHARE 0.01
#define UNTYPICAL_SHARE 0.1

/* Below an age of this many gaps, it is chance which request seems slower than another. */
#define DISTINCT_AGE_GAPS 2

/* Less extra time than this part of all lines', or of a gap, is noise. */
#define LEAST_OF_EXTRA 0.03
#define LEAST_OF_GAP 0.5

/* The summing of a profile's samples.  Equal texts of a profile have one address. */
struct summing {
	struct endpoints *endpoints;
	const struct profile *profile;
	struct table by_name, lines, withins, requests;
};

struct known_endpoint {
	const char *name;
	size_t index;
};

struct known_line {
	const struct endpoint *endpoint;
	struct cause cause;
	size_t number; /* in the endpoint's lines, from 1 */
};

/* A text, among those of one line or of one endpoint. */
struct known_text {
	const struct endpoint *endpoint;
	size_t line; /* its number, or 0 */
	const char *text;
	double ns;
};

static int by_endpoint_and_age(const void *left, const void *right)
{
	const struct request_count *a = left, *b = right;

	return a->endpoint != b->endpoint ? strcmp(a->endpoint, b->endpoint) : b->least - a->least;
}

/* The step from which on there are at least `wanted` of the requests, which are oldest first. */
static int32_t step_with(const struct request_count *requests, size_t count, double wanted)
{
	size_t i = 0;

	for (double seen = (double)requests[0].count; seen < wanted && i + 1 < count;) {
		i++;
		seen += (double)requests[i].count;
	}
	return requests[i].least;
}

static double count_from(const struct request_count *requests, size_t count, int32_t step)
{
	double seen = 0;

	for (size_t i = 0; i < count && requests[i].least >= step; i++)
		seen += (double)requests[i].count;
	return seen;
}

static void choose_classes(struct endpoint *endpoint, const struct request_count *requests,
			   size_t count, int64_t mean_gap_ns)
{
	int32_t distinct = duration_step(DISTINCT_AGE_GAPS * mean_gap_ns);
	double all = endpoint->latency.count;
	int32_t p90 = step_with(requests, count, UNTYPICAL_SHARE * all);

	endpoint->slow_from = MAX(step_with(requests, count, floor(SLOW_SHARE * all)), distinct);
	endpoint->typical_below = MIN(MAX(p90 + 1, distinct), endpoint->slow_from);
	endpoint->typical = all - count_from(requests, count, endpoint->typical_below);
	if (endpoint->typical >= 0.5)
		endpoint->slow = count_from(requests, count, endpoint->slow_from);
}

static void estimate_all(struct endpoints *endpoints, const struct request_counts *counts)
{
	size_t total = counts->requests.count;
	AUTO(free)
	struct request_count *sorted =
		xmemdup(request_counts_at(counts, 0), total * sizeof *sorted);
	struct visibility visibility;

	visibility_init(&visibility, counts);
	endpoints->mean_gap_ns = visibility.mean_gap_ns;
	qsort(sorted, total, sizeof *sorted, by_endpoint_and_age);
	for (size_t first = 0, count; first < total; first += count) {
		const struct request_count *requests = &sorted[first];
		struct endpoint *endpoint = VEC_PUSH(endpoints->all);

		count = 1;
		while (first + count < total && requests[count].endpoint == requests->endpoint)
			count++;
		*endpoint = (struct endpoint){
			.name = *requests->endpoint ? requests->endpoint : NULL,
			.latency = latency_estimate(requests, count, &visibility),
		};
		choose_classes(endpoint, requests, count, visibility.mean_gap_ns);
	}
}

/* The number of the sample's line among the endpoint's. */
static size_t find_line(struct summing *summing, struct endpoint *endpoint, struct cause cause)
{
	struct known_line *known =
		table_get_or_add(&summing->lines, &(struct known_line){ endpoint, cause, 0 });

	if (!known->number) {
		*VEC_PUSH(endpoint->lines) = (struct endpoint_line){ .cause = cause };
		known->number = endpoint->lines.count;
	}
	return known->number;
}

static bool is_new(struct table *table, struct known_text key)
{
	uint32_t before = table->count;

	return table_intern(table, &key) > before;
}

static void add_slow_sample(struct summing *summing, struct endpoint *endpoint, size_t number,
			    const struct profile_sample *sample, const char *within)
{
	const char *request = profile_sample_get(sample, LABEL_REQUEST);
	struct endpoint_line *line = &endpoint->lines.items[number - 1];
	struct known_text *part = table_get_or_add(
		&summing->withins, &(struct known_text){ endpoint, number, within, 0 });

	line->slow_ns += (double)sample->amount;
	part->ns += (double)sample->amount;
	if (part->ns > line->within_ns) {
		line->within = within;
		line->within_ns = part->ns;
	}
	if (!request)
		return;
	endpoint->examined +=
		is_new(&summing->requests, (struct known_text){ endpoint, 0, request, 0 });
	line->slow_requests +=
		is_new(&summing->requests, (struct known_text){ endpoint, number, request, 0 });
}

static void add_sample(struct summing *summing, const struct profile_sample *sample)
{
	const char *name = profile_sample_get(sample, LABEL_ENDPOINT);
	int32_t age = request_age_step(profile_sample_get(sample, LABEL_REQUEST_AGE));
	uint32_t id = table_find(&summing->by_name, &name);

	if (!id || (!name && age < 0))
		return;

	const struct known_endpoint *known = table_at(&summing->by_name, id);
	struct endpoint *endpoint = &summing->endpoints->all.items[known->index];
	const char *within;
	size_t number =
		find_line(summing, endpoint, cause_or_queue_of(summing->profile, sample, &within));
	struct endpoint_line *line = &endpoint->lines.items[number - 1];

	if (!profile_sample_wait(summing->profile, sample))
		endpoint->cpu_ns += (double)sample->amount;
	line->all_ns += (double)sample->amount;
	if (age < endpoint->typical_below)
		line->typical_ns += (double)sample->amount;
	if (age >= endpoint->slow_from)
		add_slow_sample(summing, endpoint, number, sample, within);
}

static void sum_samples(struct endpoints *endpoints, const struct profile *profile)
{
	AUTO(profile_cursor) struct profile_cursor cursor = { 0 };
	struct summing summing = {
		endpoints,
		profile,
		.by_name = TABLE_OF(struct known_endpoint, index),
		.lines = TABLE_OF(struct known_line, number),
		.withins = TABLE_OF(struct known_text, ns),
		.requests = TABLE_OF(struct known_text, ns),
	};

	for (size_t i = 0; i < endpoints->all.count; i++)
		table_intern(&summing.by_name,
			     &(struct known_endpoint){ endpoints->all.items[i].name, i });
	while (profile_next(profile, &cursor))
		add_sample(&summing, &cursor.sample);
	table_deinit(&summing.by_name);
	table_deinit(&summing.lines);
	table_deinit(&summing.withins);
	table_deinit(&summing.requests);
}

static int by_extra_time(const void *left, const void *right)
{
	const struct endpoint_line *a = left, *b = right;

	if (a->extra_ns != b->extra_ns)
		return a->extra_ns < b->extra_ns ? 1 : -1;
	return strcmp(a->cause.name, b->cause.name);
}

static void rank_lines(struct endpoint *endpoint, int64_t mean_gap_ns)
{
	struct endpoint_line *lines = endpoint->lines.items;
	double all_extra_ns = 0;

	if (!endpoint->slow || !lines)
		return;
	for (struct endpoint_line *line = lines; line < lines + endpoint->lines.count; line++) {
		line->extra_ns =
			line->slow_ns / endpoint->slow - line->typical_ns / endpoint->typical;
		all_extra_ns += fmax(line->extra_ns, 0);
	}
	qsort(lines, endpoint->lines.count, sizeof *lines, by_extra_time);

	double least_ns = fmax(LEAST_OF_EXTRA * all_extra_ns, LEAST_OF_GAP * (double)mean_gap_ns);
	while (endpoint->slow_lines < endpoint->lines.count &&
	       lines[endpoint->slow_lines].extra_ns > least_ns)
		endpoint->slow_lines++;
}

static int by_total_time(const void *left, const void *right)
{
	const struct endpoint *a = left, *b = right;
	double one = a->latency.count * a->latency.mean_ns;
	double other = b->latency.count * b->latency.mean_ns;

	if (one != other)
		return one < other ? 1 : -1;
	return strcmp(a->name, b->name);
}

void endpoints_init(struct endpoints *endpoints, const struct profile *profile)
{
	*endpoints = (struct endpoints){ 0 };
	if (!profile_info(profile)->has_requests || !profile_requests(profile)->requests.count)
		return;
	estimate_all(endpoints, profile_requests(profile));
	sum_samples(endpoints, profile);
	for (size_t i = 0; i < endpoints->all.count; i++) {
		struct endpoint *endpoint = &endpoints->all.items[i];

		if (!endpoint->name)
			endpoint->name = NO_ENDPOINT;
		rank_lines(endpoint, endpoints->mean_gap_ns);
	}
	VEC_SORT(endpoints->all, by_total_time);
}

void endpoints_guard(struct endpoints *endpoints)
{
	for (size_t i = 0; i < endpoints->all.count; i++)
		free(endpoints->all.items[i].lines.items);
	free(endpoints->all.items);
}
