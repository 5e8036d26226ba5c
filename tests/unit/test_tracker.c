/* The tracker and the estimator, on a simulated thread whose every request is known. */
#include "tests/unit/unit.h"

#include <math.h>

#include "base/clock.h"
#include "formats/read/import.h"
#include "formats/view/endpoints.h"
#include "formats/write/format.h"
#include "src/sampling/tracker.h"

#define PERIOD_NS (10 * NS_PER_MS)
#define PLANTED_NS (275 * NS_PER_MS)
#define ENDPOINT "Carts#show"

#define assert_near(measured, truth, share) \
	assert_true(fabs((double)(measured) - (double)(truth)) <= (share) * (double)(truth))

enum {
	SEEDS = 10,
	ONE_SLOW_IN = 50,
};

/* Each is a line of one function. */
enum phase {
	IDLE,
	MIDDLEWARE, /* The endpoint is not known yet. */
	ACTION,
	PLANTED,
	PHASES,
};

struct load {
	int64_t usual_ns, length_ns;
	bool has_start;
	int64_t profile_ns; /* 0 for one profile */
};

struct simulation {
	struct load load;
	uint64_t dice;
	int64_t now, next_look, profile_end;

	struct catalog catalog;
	struct recorder recorder;
	struct tracker tracker;
	struct lane lane;
	uint32_t stacks[PHASES];
	struct charge last; /* As in a recording, it is emitted only after the next look. */
	struct import merged;

	VEC(int64_t) durations;
	int64_t charged_ns;
};

static void add_stacks(struct simulation *run)
{
	struct profile *profile = run->recorder.profile;
	uint32_t function = profile_add_function(
		profile,
		&(struct profile_function){ PROFILE_RUBY, "show", .file = "/shop/carts.rb" });

	for (enum phase phase = 0; phase < PHASES; phase++)
		run->stacks[phase] = profile_extend_stack(
			profile, 0,
			profile_add_location(profile, &(struct profile_location){
							      function, .line = phase + 1 }));
}

/* Through a file, as report merges periods. */
static void end_profile(struct simulation *run)
{
	AUTO(free) char *bytes = NULL;
	size_t size;
	FILE *out = xopen_memstream(&bytes, &size);

	tracker_flush(&run->tracker);

	AUTO(profile_destroy) struct profile *profile = recorder_take(&run->recorder);
	pprof_write(out, &(struct view){ .profile = profile });
	fclose(out);
	assert_true(import_bytes(&run->merged, (uint8_t *)bytes, size, &(struct err){ 0 }));
	add_stacks(run);
}

static void look(struct simulation *run, enum phase phase, int64_t start)
{
	int64_t now = run->next_look, gap = PERIOD_NS / 2 + (int64_t)roll(&run->dice, PERIOD_NS);
	struct sighting sighting = { (uint64_t)start, run->load.has_start ? start : 0,
				     phase == MIDDLEWARE ? NULL : ENDPOINT };

	tracker_look(&run->tracker, &run->lane, now, &sighting, phase != IDLE);
	if (run->last.ns)
		recorder_emit(&run->recorder, &run->last);
	run->charged_ns += run->last.ns;
	if (run->load.profile_ns && now >= run->profile_end) {
		end_profile(run);
		run->profile_end = now + run->load.profile_ns;
	}
	run->last = (struct charge){ { .stack = run->stacks[phase] }, now, 1, gap };
	if (phase != IDLE)
		run->last.sample.ticket = tracker_ticket(&run->tracker, &run->lane, sighting.key);
	run->next_look += gap;
}

static void pass(struct simulation *run, enum phase phase, int64_t start, int64_t ns)
{
	run->now += ns;
	while (run->next_look < run->now)
		look(run, phase, start);
}

static void serve(struct simulation *run)
{
	int64_t usual = run->load.usual_ns, start = run->now;
	int64_t ns = usual * 4 / 5 + (int64_t)roll(&run->dice, (uint64_t)usual * 2 / 5);

	pass(run, MIDDLEWARE, start, usual >= 2 * PERIOD_NS ? ns / 5 : 0);
	pass(run, ACTION, start, ns - (run->now - start));
	if (run->durations.count % ONE_SLOW_IN == ONE_SLOW_IN / 2)
		pass(run, PLANTED, start, PLANTED_NS);
	*VEC_PUSH(run->durations) = run->now - start;
	pass(run, IDLE, 0, (int64_t)roll(&run->dice, PERIOD_NS));
}

static int compare_times(const void *left, const void *right)
{
	return (*(int64_t *)left > *(int64_t *)right) - (*(int64_t *)left < *(int64_t *)right);
}

/* What a report would work on, and the truth. */
struct outcome {
	struct profile *sliced;
	struct endpoints endpoints;
	const struct endpoint *endpoint;
	double count, mean_ns;
	int64_t p50, p99;
};

static void outcome_guard(struct outcome *outcome)
{
	endpoints_guard(&outcome->endpoints);
	profile_destroy(outcome->sliced);
}

static struct outcome simulate(struct load load, uint64_t seed, struct slice slice)
{
	struct simulation run = { load, seed << 32, NS_PER_SECOND, .next_look = NS_PER_SECOND };
	struct outcome outcome = { 0 };

	catalog_init(&run.catalog);
	recorder_init(&run.recorder, &run.catalog, PROFILE_WALL, PERIOD_NS);
	tracker_init(&run.tracker, &run.recorder);
	add_stacks(&run);
	pass(&run, IDLE, 0, 2 * PERIOD_NS);
	while (run.now < NS_PER_SECOND + load.length_ns)
		serve(&run);
	pass(&run, IDLE, 0, 4 * PERIOD_NS);
	tracker_close_lane(&run.tracker, &run.lane, run.now);
	end_profile(&run);
	/* Holding charges back must lose none, and double none. */
	assert_int_equal(profile_info(run.merged.profile)->total, run.charged_ns);

	outcome.sliced = slice_apply(&slice, SLICE_FOR_TABLE, run.merged.profile, NULL, NULL);
	endpoints_init(&outcome.endpoints, outcome.sliced);
	assert_int_equal(outcome.endpoints.all.count, 1);
	outcome.endpoint = outcome.endpoints.all.items;
	assert_string_equal(outcome.endpoint->name, ENDPOINT);

	size_t count = run.durations.count;
	qsort(run.durations.items, count, sizeof(int64_t), compare_times);
	outcome.count = (double)count;
	outcome.p50 = run.durations.items[count / 2];
	outcome.p99 = run.durations.items[count * 99 / 100];
	for (size_t i = 0; i < count; i++)
		outcome.mean_ns += (double)run.durations.items[i] / outcome.count;

	free(run.durations.items);
	import_guard(&run.merged);
	tracker_deinit(&run.tracker);
	recorder_deinit(&run.recorder);
	catalog_deinit(&run.catalog);
	return outcome;
}

static void check_tail(struct load load)
{
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		AUTO(outcome) struct outcome outcome = simulate(load, seed, (struct slice){ 0 });
		const struct endpoint *endpoint = outcome.endpoint;
		const struct latency *latency = &endpoint->latency;

		assert_near(latency->count, outcome.count, 0.001);
		assert_near(latency->percentiles[LATENCY_P50].ns, outcome.p50, 0.1);
		assert_near(latency->percentiles[LATENCY_P99].ns, outcome.p99, 0.05);
		assert_near(latency->mean_ns, outcome.mean_ns, 0.03);
		assert_false(latency->percentiles[LATENCY_P50].is_bound);

		/* The samples in middleware have the endpoint too. */
		assert_near(endpoint->cpu_ns / latency->count, outcome.mean_ns, 0.03);
		assert_true(endpoint->slow_lines >= 1);
		assert_int_equal(endpoint->lines.items[0].cause.line, PLANTED + 1);
		assert_near(endpoint->lines.items[0].extra_ns, PLANTED_NS, 0.15);
		if (!load.profile_ns)
			assert_int_equal(endpoint->lines.items[0].slow_requests, endpoint->slow);
	}
}

static void finds_a_tail_and_its_cause(void **state)
{
	(void)state;
	check_tail((struct load){ 25 * NS_PER_MS, 30 * NS_PER_SECOND, .has_start = true });
}

static void does_so_without_starts(void **state)
{
	(void)state;
	check_tail((struct load){ 25 * NS_PER_MS, 30 * NS_PER_SECOND, .has_start = false });
}

static void adds_up_over_periods(void **state)
{
	(void)state;
	check_tail((struct load){ 25 * NS_PER_MS, 30 * NS_PER_SECOND, true, 10 * NS_PER_SECOND });
}

static void allows_for_requests_that_fall_between_looks(void **state)
{
	const struct load load = { 2 * NS_PER_MS, 120 * NS_PER_SECOND, .has_start = true };

	(void)state;
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		AUTO(outcome) struct outcome outcome = simulate(load, seed, (struct slice){ 0 });
		const struct latency *latency = &outcome.endpoint->latency;

		assert_true(latency->seen < outcome.count / 3);
		assert_int_equal(latency->kind, COUNT_ESTIMATED);
		assert_near(latency->count, outcome.count, 0.3);
		assert_true(latency->percentiles[LATENCY_P50].is_bound);
		assert_int_equal(latency->percentiles[LATENCY_P50].ns, PERIOD_NS / 2);
		assert_near(latency->percentiles[LATENCY_P99].ns, outcome.p99, 0.05);
	}
}

static void invents_nothing_for_short_requests_without_starts(void **state)
{
	const struct load load = { 2 * NS_PER_MS, 30 * NS_PER_SECOND, .has_start = false };
	AUTO(outcome) struct outcome outcome = simulate(load, 1, (struct slice){ 0 });
	const struct latency *latency = &outcome.endpoint->latency;

	(void)state;
	assert_int_equal(latency->kind, COUNT_AT_LEAST);
	assert_true(latency->count <= outcome.count);
	assert_false(latency->has_mean);
	for (size_t i = 0; i < LATENCY_PERCENTILES; i++)
		assert_true(latency->percentiles[i].is_bound);
	assert_true(latency->percentiles[LATENCY_P50].ns > outcome.p50);
}

static void slices_by_duration(void **state)
{
	const struct load load = { 25 * NS_PER_MS, 30 * NS_PER_SECOND, .has_start = true };
	AUTO(outcome)
	struct outcome outcome =
		simulate(load, 1, (struct slice){ .slower_than_ns = PLANTED_NS / 2 });
	double slow = floor((outcome.count + ONE_SLOW_IN / 2.0 - 1) / ONE_SLOW_IN);

	(void)state;
	assert_near(outcome.endpoint->latency.count, slow, 0.001);
	assert_near(profile_info(outcome.sliced)->total, slow * (PLANTED_NS + load.usual_ns), 0.02);
}

/* Its bounds would say that it lasted through a look which did not show it. */
static void doubts_a_start_before_the_last_look(void **state)
{
	struct catalog catalog;
	struct recorder recorder;
	struct tracker tracker;
	struct lane lane = { 0 };
	struct sighting sightings[] = { { 2, NS_PER_SECOND, "stale" },
					{ 2, NS_PER_SECOND, "stale" } };

	(void)state;
	catalog_init(&catalog);
	recorder_init(&recorder, &catalog, PROFILE_WALL, PERIOD_NS);
	tracker_init(&tracker, &recorder);
	tracker_look(&tracker, &lane, 2 * NS_PER_SECOND, NULL, 0);
	tracker_look(&tracker, &lane, 2 * NS_PER_SECOND + PERIOD_NS, sightings, 2);
	tracker_close_lane(&tracker, &lane, 2 * NS_PER_SECOND + 2 * PERIOD_NS);

	const struct request_counts *counts = profile_requests(recorder.profile);
	assert_int_equal(counts->requests.count, 1);
	assert_int_equal(request_counts_at(counts, 0)->count, 1);
	assert_false(request_counts_at(counts, 0)->has_start);
	assert_int_equal(request_counts_at(counts, 0)->most, duration_step(2 * PERIOD_NS));
	tracker_deinit(&tracker);
	recorder_deinit(&recorder);
	catalog_deinit(&catalog);
}

static void reads_back_every_age(void **state)
{
	(void)state;
	for (int32_t step = 0; step < DURATION_STEPS; step++) {
		assert_int_equal(request_age_step(request_age_text(step).text), step);
		assert_int_equal(duration_step(duration_of_step(step)), step);
	}
	assert_int_equal(request_age_step("nanms"), -1);
	assert_int_equal(request_age_step("1e999ms"), DURATION_STEPS - 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(finds_a_tail_and_its_cause),
		cmocka_unit_test(does_so_without_starts),
		cmocka_unit_test(adds_up_over_periods),
		cmocka_unit_test(allows_for_requests_that_fall_between_looks),
		cmocka_unit_test(invents_nothing_for_short_requests_without_starts),
		cmocka_unit_test(slices_by_duration),
		cmocka_unit_test(doubts_a_start_before_the_last_look),
		cmocka_unit_test(reads_back_every_age),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
