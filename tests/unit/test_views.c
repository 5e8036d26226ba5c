#include "tests/unit/unit.h"

#include <string.h>
#include <unistr.h>

#include "base/clock.h"
#include "formats/timeline.h"
#include "formats/view/view.h"
#include "src/sampling/timeline_sink.h"

static void assert_fits_as(const char *label, size_t room, const char *expected)
{
	AUTO(free) char *fitted = view_fit(label, room);

	assert_string_equal(fitted, expected);
}

static void a_label_keeps_its_file_and_line(void **state __attribute__((unused)))
{
	static const char label[] = "Shop::Cart#total_with_tax  app/models/shop/cart.rb:120";

	assert_fits_as(label, 60, label);
	assert_fits_as(label, 44, "Shop::Cart#total_with_tax  …shop/cart.rb:120");
	assert_fits_as(label, 33, "…Cart#total_with_tax  cart.rb:120");
	assert_fits_as(label, 20, "…Cart#total_with_tax");
	assert_fits_as("Shop::LongNamedCart#total", 12, "…dCart#total");
	assert_fits_as("match (resty/core/regex.lua:7)", 25, "match (…core/regex.lua:7)");
	assert_fits_as("<top (required)> (config/boot.rb)", 30, "<top (required)> (…ig/boot.rb)");
	assert_fits_as("app/models/shop/cart.rb", 10, "…p/cart.rb");
}

static void any_label_fits_any_room(void **state __attribute__((unused)))
{
	static const char *const pieces[] = { "a", "Shop", "::", "#", "  ", " (",
					      ")", "/",    ":7", "é", "€",  ".rb" };
	uint64_t dice = 1;

	for (int round = 0; round < 20000; round++) {
		char label[128] = "", *end = label;
		size_t room = roll(&dice, 40);

		for (uint64_t count = roll(&dice, 20); count; count--)
			end = stpcpy(end, pieces[roll(&dice, ARRAY_SIZE(pieces))]);

		AUTO(free) char *fitted = view_fit(label, room);
		assert_null(u8_check((const uint8_t *)fitted, strlen(fitted)));
		assert_in_range(u8_mbsnlen((const uint8_t *)fitted, strlen(fitted)), 0, room);
	}
}

static void a_full_timeline_leaves_the_sums_whole(void **state __attribute__((unused)))
{
	enum {
		KEPT = 10,
		TAKEN = 25
	};
	AUTO(profile_destroy) struct profile *profile = profile_create(PROFILE_CPU, NS_PER_MS);
	struct profile_times totals = { .started = NS_PER_SECOND };
	struct notices notices = { 0 };
	struct timeline_sink timeline;
	size_t count;

	timeline_sink_init(&timeline, &totals, &notices);
	timeline.moments_max = KEPT;
	for (int64_t tick = 0; tick < TAKEN; tick++) {
		struct sample_event event = { .time_ns = totals.started + tick * NS_PER_MS,
					      .profile = profile,
					      .values = { 1, NS_PER_MS } };

		profile_add_values(profile, event.stack, event.labels, event.values);
		timeline.sink.take(&timeline.sink, &event);
	}

	const struct profile_moment *moments = profile_moments(profile, &count);
	assert_int_equal(count, KEPT);
	assert_int_equal(moments[KEPT - 1].unix_ns, (KEPT - 1) * NS_PER_MS);
	assert_int_equal(profile_info(profile)->count, TAKEN);
	assert_int_equal(timeline_coverage(profile), TIMELINE_PART);
	assert_int_equal(notices.texts.count, 1);
	notices_deinit(&notices);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_label_keeps_its_file_and_line),
		cmocka_unit_test(any_label_fits_any_room),
		cmocka_unit_test(a_full_timeline_leaves_the_sums_whole),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
