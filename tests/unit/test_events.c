/* From stacks to sample events: the recorder, its sinks and the labels' caps. */
#include "tests/unit/unit.h"

#include "base/clock.h"
#include "src/sampling/recorder.h"

enum {
	PID = 41,
	TID = 42,
	TIME_NS = 77,
	PERIOD_NS = 1000,
	DEPTH_MAX = 12,
	FUNCTION_COUNT = 3,
};

struct fixture {
	struct catalog catalog;
	struct target target;
	struct recorder recorder;
	struct recorded recorded;
	struct stack stack;

	struct sink sink;
	struct sample_event last_event;
	size_t events, restarts;
};

static void take(struct sink *sink, const struct sample_event *event)
{
	struct fixture *fixture = CONTAINER_OF(sink, struct fixture, sink);

	fixture->last_event = *event;
	fixture->events++;
}

static void restart(struct sink *sink)
{
	CONTAINER_OF(sink, struct fixture, sink)->restarts++;
}

static int set_up(void **state)
{
	struct fixture *fixture = xcalloc(1, sizeof *fixture);

	catalog_init(&fixture->catalog);
	recorder_init(&fixture->recorder, &fixture->catalog, PROFILE_CPU, PERIOD_NS);
	fixture->target.pid = PID;
	fixture->sink = (struct sink){ take, restart };
	recorder_add_sink(&fixture->recorder, &fixture->sink);
	*state = fixture;
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *fixture = *state;

	recorded_deinit(&fixture->recorded);
	stack_deinit(&fixture->stack);
	recorder_deinit(&fixture->recorder);
	catalog_deinit(&fixture->catalog);
	free(fixture);
	return 0;
}

/* Each letter of `path` is a frame, leaf first. */
static void sample(struct fixture *fixture, const char *path, const char *thread_name)
{
	struct sample_origin origin = { &fixture->target, TID, .name = thread_name };

	fixture->stack.frames.count = 0;
	for (; *path; path++) {
		const char name[] = { *path, '\0' };
		struct function *function = functions_marker(fixture->catalog.functions, name);

		*VEC_PUSH(fixture->stack.frames) = (struct frame){ .function = function };
	}
	recorder_prepare(&fixture->recorder, &origin, &fixture->stack, &fixture->recorded);
	recorder_emit(&fixture->recorder,
		      &(struct charge){ fixture->recorded.sample, TIME_NS, 1, PERIOD_NS });
}

static void test_a_charge_reaches_the_sinks_and_the_profile(void **state)
{
	struct fixture *fixture = *state;
	const struct sample_event *event = &fixture->last_event;

	sample(fixture, "ba", "main");
	assert_int_equal(event->time_ns, TIME_NS);
	assert_int_equal(event->tid, TID);
	assert_int_equal(event->values[EVENT_SAMPLES], 1);
	assert_int_equal(event->values[EVENT_NANOSECONDS], PERIOD_NS);
	assert_int_equal(profile_info(fixture->recorder.profile)->total, PERIOD_NS);

	profile_destroy(recorder_take(&fixture->recorder));
	assert_int_equal(fixture->restarts, 1);
	assert_int_equal(fixture->events, 1);
	assert_int_equal(recorder_sample_count(&fixture->recorder), 0);
}

static void test_a_stack_has_one_id_whatever_came_before_it(void **state)
{
	struct fixture *fixture = *state;
	struct strpool paths = { 0 };
	VEC(uint32_t) ids = { 0 };
	uint64_t dice = 1;

	for (int round = 0; round < 20000; round++) {
		char path[DEPTH_MAX + 1] = { 0 };

		for (size_t i = 1 + roll(&dice, DEPTH_MAX); i--;)
			path[i] = (char)('a' + (roll(&dice, 4) ? 0 : roll(&dice, FUNCTION_COUNT)));
		sample(fixture, path, "main");

		size_t index = strpool_index(strpool_intern(&paths, path));
		if (index == ids.count)
			*VEC_PUSH(ids) = fixture->last_event.stack;
		assert_int_equal(fixture->last_event.stack, ids.items[index]);
	}
	assert_int_equal(profile_sample_count(fixture->recorder.profile), ids.count);
	strpool_deinit(&paths);
	free(ids.items);
}

static void test_values_past_a_labels_cap_become_other(void **state)
{
	struct fixture *fixture = *state;
	AUTO(profile_cursor) struct profile_cursor cursor = { 0 };
	size_t cap = label_rules[LABEL_METHOD].distinct_max;

	for (int pass = 0; pass < 2; pass++) {
		for (uint32_t number = 0; number < cap + 5; number++) {
			labels_set_number(&fixture->stack.labels, LABEL_METHOD, number);
			sample(fixture, "a", pass ? "second" : "first");
		}
	}
	assert_int_equal(profile_sample_count(fixture->recorder.profile), 2 * (cap + 1));
	while (profile_next(fixture->recorder.profile, &cursor)) {
		bool is_other = !strcmp(profile_sample_label(&cursor.sample, "method"), "other");

		assert_int_equal(cursor.sample.count, is_other ? 5 : 1);
		assert_string_equal(profile_sample_label(&cursor.sample, "pid"), "41");
	}
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_a_charge_reaches_the_sinks_and_the_profile),
		TEST(test_a_stack_has_one_id_whatever_came_before_it),
		TEST(test_values_past_a_labels_cap_become_other),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
