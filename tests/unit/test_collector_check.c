/* The check of LuaJIT's collector, against a made-up program of two functions. */
#include "tests/unit/unit.h"

#include <math.h>

#include "src/sampling/collector_check.h"

#define GREEDY_SHARE 0.8
#define ROUNDING 1e-9

enum {
	GREEDY,
	MODEST
};

struct program {
	double greedy_in_cycle, modest_in_cycle; /* the share of its work that falls into a cycle */
	double blur; /* the share of greedy's growth that the window gives to modest */
};

static void add_function(struct collector_check *check, uint32_t function, double bytes,
			 double growth, double in_cycle)
{
	collector_check_add(check, function, MEASURE_COLLECTOR, bytes * in_cycle);
	collector_check_add(check, function, MEASURE_GROWTH, growth);
	collector_check_add(check, function, MEASURE_GROWTH_IN_CYCLE, growth * in_cycle);
}

static struct share_errors errors_of(struct program program)
{
	double greedy_growth = GREEDY_SHARE * (1 - program.blur);
	struct collector_check check;

	collector_check_init(&check);
	add_function(&check, GREEDY, GREEDY_SHARE, greedy_growth, program.greedy_in_cycle);
	add_function(&check, MODEST, 1 - GREEDY_SHARE, 1 - greedy_growth, program.modest_in_cycle);

	struct share_errors errors = collector_check_errors(&check);
	collector_check_deinit(&check);
	return errors;
}

static void test_work_in_the_rest_is_the_collectors_error(void **state)
{
	struct share_errors errors = errors_of((struct program){ 0.5, 0, .blur = 0 });

	(void)state;
	assert_true(fabs(errors.of_collector - (1 - GREEDY_SHARE)) < ROUNDING);
	assert_true(errors.of_window < ROUNDING);
}

static void test_short_turns_are_the_windows_error(void **state)
{
	struct share_errors errors = errors_of((struct program){ 0.4, 0.4, .blur = 0.5 });

	(void)state;
	assert_true(errors.of_collector < ROUNDING);
	assert_true(fabs(errors.of_window - GREEDY_SHARE / 2) < ROUNDING);
}

static void test_nothing_is_said_without_a_cycle(void **state)
{
	struct share_errors errors = errors_of((struct program){ 0, 0, .blur = 0.5 });

	(void)state;
	assert_true(errors.of_collector == 0 && errors.of_window == 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_work_in_the_rest_is_the_collectors_error),
		cmocka_unit_test(test_short_turns_are_the_windows_error),
		cmocka_unit_test(test_nothing_is_said_without_a_cycle),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
