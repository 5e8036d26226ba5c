/* The schedule of ticks, against a made-up program with a rhythm. */
#include "tests/unit/unit.h"

#include "base/clock.h"
#include "src/policy/pace.h"

#define PERIOD_NS (NS_PER_SECOND / 499)
#define RHYTHM_NS (10 * NS_PER_MS)
#define BURST_NS NS_PER_MS

enum {
	TICKS = 200000
};

struct outcome {
	double burst_share, overhead, rate;
	bool was_lowered;
};

/* The program spends a tenth of its own time in bursts, and stands still while it is sampled. */
static struct outcome simulate(int64_t usual_cost, int64_t burst_cost, double max_overhead)
{
	struct outcome outcome = { 0 };
	int64_t now = NS_PER_SECOND, lost = 0, in_bursts = 0;
	struct pace pace;

	pace_init(&pace, PERIOD_NS, max_overhead, now);
	for (int tick = 0; tick < TICKS; tick++) {
		if (now < pace.next_tick)
			now = pace.next_tick;

		bool in_burst = (now - lost) % RHYTHM_NS < BURST_NS;
		int64_t cost = in_burst ? burst_cost : usual_cost;

		in_bursts += in_burst;
		lost += cost;
		now += cost;
		outcome.was_lowered |= !pace_advance(&pace, now, cost);
	}
	outcome.burst_share = (double)in_bursts / TICKS;
	outcome.overhead = (double)lost / (double)now;
	outcome.rate = (double)TICKS * NS_PER_SECOND / (double)now;
	return outcome;
}

static void test_costly_stacks_get_their_true_share_at_any_budget(void **state)
{
	static const double budgets[] = { 1, 0.05, 0.03, 0.01 };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(budgets); i++) {
		for (int64_t cost = 100 * NS_PER_US; cost <= 900 * NS_PER_US;
		     cost += 100 * NS_PER_US) {
			struct outcome outcome = simulate(80 * NS_PER_US, cost, budgets[i]);

			assert_float_equal(outcome.burst_share, 0.1, 0.005);
			assert_true(outcome.overhead < budgets[i] * 1.01);
		}
	}
}

static void test_the_rate_is_lowered_only_as_far_as_the_budget_needs(void **state)
{
	struct outcome within = simulate(50 * NS_PER_US, 300 * NS_PER_US, 0.05);
	struct outcome beyond = simulate(200 * NS_PER_US, 200 * NS_PER_US, 0.05);
	struct outcome far_beyond = simulate(5 * NS_PER_MS, 5 * NS_PER_MS, 0.001);

	(void)state;
	assert_false(within.was_lowered);
	assert_float_equal(within.rate, 499, 3);
	assert_true(beyond.was_lowered);
	assert_float_equal(beyond.rate, 250, 3);
	assert_float_equal(far_beyond.overhead, 0.001, 0.00001);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_costly_stacks_get_their_true_share_at_any_budget),
		cmocka_unit_test(test_the_rate_is_lowered_only_as_far_as_the_budget_needs),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
