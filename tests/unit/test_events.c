/* From stacks to sample events: the recorder, its sinks, the labels' caps and the accounts. */
#include "tests/unit/unit.h"

#include "base/clock.h"
#include "src/sampling/uncaught.h"

enum {
	PID = 41,
	TID = 42,
	PERIOD_NS = 1000,
	DEPTH_MAX = 12,
	FUNCTION_COUNT = 3,
};

struct fixture {
	struct catalog catalog;
	struct target target;
	struct recorder recorder;
	struct ledger ledger;
	struct account account;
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
	fixture->ledger.recorder = &fixture->recorder;
	fixture->sink = (struct sink){ take, restart };
	recorder_add_sink(&fixture->recorder, &fixture->sink);
	*state = fixture;
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *fixture = *state;

	account_deinit(&fixture->account);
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
	account_add_stack(&fixture->ledger, &fixture->account, &origin, &fixture->stack);
}

static void test_a_cpu_sample_weighs_what_was_charged_before_it(void **state)
{
	struct fixture *fixture = *state;
	const struct sample_event *event = &fixture->last_event;

	fixture->ledger.now = 77;
	account_charge_cpu(&fixture->ledger, &fixture->account, 300);
	assert_int_equal(fixture->account.unsampled_ns, 300);
	sample(fixture, "ba", "main");
	account_settle(&fixture->ledger, &fixture->account);
	assert_int_equal(event->time_ns, 77);
	assert_int_equal(event->tid, TID);
	assert_int_equal(event->values[EVENT_SAMPLES], 1);
	assert_int_equal(event->values[EVENT_NANOSECONDS], 300);
	assert_int_equal(fixture->account.unsampled_ns, 0);
	assert_int_equal(profile_info(fixture->recorder.profile)->total, 300);

	/* The next profile has no stack to give this time to. */
	profile_destroy(recorder_take(&fixture->recorder));
	account_charge_cpu(&fixture->ledger, &fixture->account, 50);
	assert_int_equal(account_close(&fixture->ledger, &fixture->account), 50);
	assert_int_equal(fixture->restarts, 1);
	assert_int_equal(fixture->events, 1);
	assert_int_equal(tally_total(&fixture->recorder.tally), 0);
}

static void test_a_lagging_clock_favours_no_stack(void **state)
{
	struct fixture *fixture = *state;
	const int64_t *values = fixture->last_event.values;

	/* The kernel's figure catches up only under every other stack. */
	for (int i = 0; i < ACCOUNT_BATCH_SIZE / 2; i++) {
		sample(fixture, "ba", "main");
		account_charge_cpu(&fixture->ledger, &fixture->account, INT64_C(2) * PERIOD_NS);
		sample(fixture, "ca", "main");
	}
	assert_int_equal(fixture->events, ACCOUNT_BATCH_SIZE);
	assert_int_equal(values[EVENT_NANOSECONDS], PERIOD_NS);

	/* A long time without a sample is not spread over the samples before it. */
	sample(fixture, "ba", "main");
	account_charge_cpu(&fixture->ledger, &fixture->account, NS_PER_SECOND);
	sample(fixture, "da", "main");
	assert_int_equal(values[EVENT_NANOSECONDS], NS_PER_SECOND);
	assert_int_equal(profile_info(fixture->recorder.profile)->total,
			 (int64_t)ACCOUNT_BATCH_SIZE * PERIOD_NS + NS_PER_SECOND);
}

/* One thread in two is caught.  Then as much is hidden as if nine more had not been. */
static void test_a_short_thread_stands_for_its_like_but_not_for_more(void **state)
{
	const int64_t job_ns = 5 * NS_PER_MS;
	struct fixture *fixture = *state;
	struct ledger *ledger = &fixture->ledger;
	const struct sample_origin origin = { &fixture->target, .name = "main" };
	const int64_t hidden[] = { 0, 9 * job_ns }, marked[] = { 0, 17 * job_ns / 2 };
	struct uncaught uncaught = { 0 };
	int64_t total = 0;

	ledger->sample_worth_ns = 2 * job_ns;
	for (size_t round = 0; round < ARRAY_SIZE(hidden); round++) {
		struct account missed = { 0 };

		account_charge_cpu(ledger, &fixture->account, job_ns);
		sample(fixture, "ba", "caught");
		uncaught_collect(&uncaught, ledger, &fixture->account, true);
		account_charge_cpu(ledger, &missed, job_ns);
		uncaught_collect(&uncaught, ledger, &missed, true);
		uncaught.hidden_ns = hidden[round];
		uncaught_settle(&uncaught, ledger, &origin);

		total += 2 * job_ns + hidden[round];
		assert_int_equal(profile_info(fixture->recorder.profile)->total, total);
		assert_int_equal(ledger->unsampled_threads_ns, marked[round]);
	}
	assert_int_equal(fixture->last_event.tid, 0);
	assert_int_equal(fixture->last_event.values[EVENT_SAMPLES], 0);

	/* Nothing is paid twice. */
	uncaught_settle(&uncaught, ledger, &origin);
	assert_int_equal(profile_info(fixture->recorder.profile)->total, total);
	uncaught_deinit(&uncaught);
}

static void test_a_wall_stack_earns_every_tick_until_it_is_replaced(void **state)
{
	struct fixture *fixture = *state;

	fixture->ledger.is_wall = true;
	fixture->ledger.now = 5;
	account_open(&fixture->ledger, &fixture->account);
	sample(fixture, "ba", "main");
	for (int tick = 0; tick < 3; tick++)
		ledger_end_tick(&fixture->ledger, PERIOD_NS);
	assert_int_equal(fixture->events, 0);

	fixture->ledger.now += 3 * PERIOD_NS;
	sample(fixture, "ca", "main");
	assert_int_equal(fixture->last_event.time_ns, 5);
	assert_int_equal(fixture->last_event.values[EVENT_SAMPLES], 3);
	assert_int_equal(fixture->last_event.values[EVENT_NANOSECONDS], 3 * PERIOD_NS);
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
		account_settle(&fixture->ledger, &fixture->account);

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
	size_t cap = label_rules[LABEL_WAIT].distinct_max;

	for (int pass = 0; pass < 2; pass++) {
		for (uint32_t number = 0; number < cap + 5; number++) {
			labels_set_number(&fixture->stack.labels, LABEL_WAIT, number);
			sample(fixture, "a", pass ? "second" : "first");
		}
	}
	account_settle(&fixture->ledger, &fixture->account);
	assert_int_equal(profile_sample_count(fixture->recorder.profile), 2 * (cap + 1));
	while (profile_next(fixture->recorder.profile, &cursor)) {
		bool is_other = !strcmp(profile_sample_label(&cursor.sample, "wait"), "other");

		assert_int_equal(cursor.sample.count, is_other ? 5 : 1);
		assert_string_equal(profile_sample_label(&cursor.sample, "pid"), "41");
	}
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_a_cpu_sample_weighs_what_was_charged_before_it),
		TEST(test_a_lagging_clock_favours_no_stack),
		TEST(test_a_short_thread_stands_for_its_like_but_not_for_more),
		TEST(test_a_wall_stack_earns_every_tick_until_it_is_replaced),
		TEST(test_a_stack_has_one_id_whatever_came_before_it),
		TEST(test_values_past_a_labels_cap_become_other),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
