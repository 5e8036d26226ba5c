/* Stalls in a simulated loop, whose every handler is known. */
#include "tests/unit/unit.h"

#include <stdlib.h>

#include "base/clock.h"
#include "src/sampling/turn_clock.h"

#define PERIOD_NS (5 * NS_PER_MS)
#define OVER_NS (50 * NS_PER_MS)

enum {
	HANDLERS_IN_A_PASS = 400,
	HANDLERS = 200000,
	ONE_STALL_IN = 3000,
	REGISTER = 3,
};

static struct turn busy(uint64_t event, uint64_t pass)
{
	struct turn turn = { TURN_BUSY, .pass = pass };

	regs_set(&turn.dispatcher, REGISTER, event);
	return turn;
}

/* The loop never waits, and a pass of it takes 120 ms even without a stall. */
static void finds_each_stall_of_a_saturated_loop_and_no_other(void **state)
{
	uint64_t dice = 1;
	struct turn_clock clock = { 0 };
	int64_t now = NS_PER_SECOND, next_look = now, true_start = 0, true_ns = 0;
	int planted = 0, found = 0;

	(void)state;
	for (uint64_t handler = 0; handler < HANDLERS; handler++) {
		bool is_stall = handler % ONE_STALL_IN == ONE_STALL_IN / 2;
		int64_t ns =
			is_stall ? (int64_t)(60 + roll(&dice, 240)) * NS_PER_MS : 300 * NS_PER_US;
		struct turn turn = busy(handler % HANDLERS_IN_A_PASS, handler / HANDLERS_IN_A_PASS);

		for (; next_look < now + ns;
		     next_look += PERIOD_NS / 2 + (int64_t)roll(&dice, PERIOD_NS)) {
			struct turn_span span = turn_clock_span(&clock, next_look, PERIOD_NS);

			if (!turn_clock_continues(&clock, &turn) && span.ns > OVER_NS) {
				assert_true(llabs(span.ns - true_ns) <= 3 * PERIOD_NS / 2);
				assert_true(llabs(span.start_ns - true_start) <= PERIOD_NS);
				found++;
			}
			turn_clock_look(&clock, &turn, next_look);
		}
		if (is_stall) {
			true_start = now;
			true_ns = ns;
			planted++;
		}
		now += ns;
	}
	assert_int_equal(found, planted);
}

static bool continues(struct turn last, struct turn next)
{
	return turn_clock_continues(&(struct turn_clock){ .turn = last }, &next);
}

static void tells_one_call_from_the_next(void **state)
{
	struct turn first = busy(1, 1), next_pass = busy(1, 2), other_request = busy(1, 1);
	struct turn asleep = { TURN_BUSY, .pass = 1 };

	(void)state;
	assert_true(continues(first, asleep));
	assert_false(continues(first, (struct turn){ TURN_IDLE, .pass = 1 }));
	assert_false(continues(first, next_pass));

	/* ngx.update_time() moves the clock, and only a yield moves the coroutine. */
	first.resumption = next_pass.resumption = 7;
	assert_true(continues(first, next_pass));
	next_pass.resumption = 8;
	assert_false(continues(first, next_pass));

	first.handler = 1;
	other_request.handler = 2;
	assert_false(continues(first, other_request));
}

static void makes_no_stall_of_a_late_look(void **state)
{
	struct turn_clock clock = { 0 };
	struct turn idle = { .state = TURN_IDLE }, turn = busy(1, 1);

	(void)state;
	turn_clock_look(&clock, &idle, NS_PER_SECOND);
	turn_clock_look(&clock, &turn, 2 * NS_PER_SECOND);
	assert_int_equal(turn_clock_span(&clock, 3 * NS_PER_SECOND, PERIOD_NS).ns, 2 * PERIOD_NS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(finds_each_stall_of_a_saturated_loop_and_no_other),
		cmocka_unit_test(tells_one_call_from_the_next),
		cmocka_unit_test(makes_no_stall_of_a_late_look),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
