#include "tests/unit/unit.h"

#include <stdio.h>

#include "base/clock.h"
#include "formats/read/import.h"
#include "src/export/uploads.h"

#define START_NS (INT64_C(1700000000) * NS_PER_SECOND)
#define NS_PER_HOUR (3600 * NS_PER_SECOND)

static struct profile *profile_of(size_t samples, int64_t duration_ns)
{
	struct profile *profile = profile_create(PROFILE_CPU, NS_PER_MS);
	uint32_t function =
		profile_add_function(profile, &(struct profile_function){ .name = "f" });

	for (size_t i = 0; i < samples; i++) {
		struct profile_location location = { .function = function, .line = (int64_t)i };
		uint32_t stack =
			profile_extend_stack(profile, 0, profile_add_location(profile, &location));

		profile_add_values(profile, stack, 0, (int64_t[]){ 1, NS_PER_MS });
	}
	profile_set_time(profile, START_NS, duration_ns);
	return profile;
}

static int64_t stamp_in_body(const struct upload *upload)
{
	AUTO(import) struct import import = { 0 };
	struct err err;

	assert_true(import_bytes(&import, (const uint8_t *)upload->body, upload->size, &err));
	return profile_info(import.profile)->start_unix_ns;
}

static void no_two_parts_of_a_run_share_a_millisecond(void **state __attribute__((unused)))
{
	AUTO(profile_destroy) struct profile *profile = profile_of(16001, NS_PER_SECOND);
	struct upload_history history = { 0 };
	int64_t expected = START_NS;

	for (int period = 0; period < 2; period++) {
		AUTO(uploads_destroy) struct uploads *uploads = uploads_create(profile, &history);

		assert_int_equal(uploads->parts.count, 2);
		for (size_t i = 0; i < uploads->parts.count; i++, expected += NS_PER_MS)
			assert_int_equal(stamp_in_body(&uploads->parts.items[i]), expected);
	}
	series_deinit(&history.series);
}

static void a_long_period_is_stamped_near_its_end(void **state __attribute__((unused)))
{
	AUTO(profile_destroy) struct profile *profile = profile_of(1, 5 * NS_PER_HOUR);
	struct upload_history history = { 0 };
	AUTO(uploads_destroy) struct uploads *uploads = uploads_create(profile, &history);
	const struct upload *upload = &uploads->parts.items[0];
	int64_t end = START_NS + 5 * NS_PER_HOUR;

	assert_int_equal(stamp_in_body(upload), end - NS_PER_HOUR / 2);
	assert_false(upload_is_too_old(upload, end + NS_PER_HOUR / 4));
	assert_true(upload_is_too_old(upload, end + NS_PER_HOUR / 2));
	series_deinit(&history.series);
}

static void label_sets_stay_few_whatever_comes(void **state __attribute__((unused)))
{
	const struct profile_label fixed = { "env", "prod" };
	struct series series = { .fixed = &fixed, .fixed_count = 1 };
	struct strpool sent = { 0 };
	uint64_t dice = 1;

	for (int round = 0; round < 20000; round++) {
		AUTO(free) char *pid = xasprintf("%d", round / 10);
		AUTO(free) char *endpoint = xasprintf("/%d", (int)roll(&dice, 2000));
		struct profile_label labels[] = {
			{ "tid", pid },       { "pid", pid }, { "endpoint", endpoint },
			{ "vm_state", "gc" }, fixed,
		};

		assert_int_equal(series_admit(&series, labels, ARRAY_SIZE(labels)), 4);
		if (round < SERIES_WHOLE_MAX)
			assert_string_equal(labels[0].value, pid);
		assert_string_equal(labels[2].value, "gc");
		assert_string_equal(labels[3].value, "prod");

		AUTO(free) char *set = xasprintf("%s %s", labels[0].value, labels[1].value);
		strpool_intern(&sent, set);
	}
	assert_int_equal(strpool_count(&sent), SERIES_MAX + 1);
	assert_non_null(strpool_find(&sent, "other other"));
	strpool_deinit(&sent);
	series_deinit(&series);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_two_parts_of_a_run_share_a_millisecond),
		cmocka_unit_test(a_long_period_is_stamped_near_its_end),
		cmocka_unit_test(label_sets_stay_few_whatever_comes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
