/* Which long sleepers are polled, for simulated pools of a thousand threads. */
#include "tests/unit/unit.h"

#include "base/clock.h"
#include "src/policy/sleepers.h"

#define TICK_NS (10 * NS_PER_MS)

enum {
	THREADS = 1000,
	QUIET_TICKS = 150,
	WORKING_TICKS = 3000,
	NOBODY = -1,
};

struct pool {
	struct sleepers sleepers;
	struct sleeper threads[THREADS];
	bool has_run[THREADS]; /* since it was last polled */
	int64_t now;
	size_t polls, caught;
};

/* `worker` has a job that is over by the next tick. */
static void tick(struct pool *pool, int worker)
{
	pool->now += TICK_NS;
	if (worker != NOBODY)
		pool->has_run[worker] = true;
	sleepers_begin_tick(&pool->sleepers, pool->now, TICK_NS);
	for (int i = 0; i < THREADS; i++) {
		struct sleeper *thread = &pool->threads[i];

		if (!sleepers_is_polled(&pool->sleepers, thread, pool->now))
			continue;
		pool->polls++;
		pool->caught += i == worker;
		if (pool->has_run[i])
			sleepers_note_waking(&pool->sleepers, thread, pool->now, TICK_NS);
		if (pool->has_run[i] || !thread->active_at)
			sleepers_note_active(&pool->sleepers, thread, pool->now);
		pool->has_run[i] = false;
	}
}

static void rest(struct pool *pool)
{
	for (int i = 0; i < QUIET_TICKS; i++)
		tick(pool, NOBODY);
	pool->polls = pool->caught = 0;
}

static int set_up(void **state)
{
	struct pool *pool = xcalloc(1, sizeof *pool);

	sleepers_init(&pool->sleepers);
	rest(pool);
	*state = pool;
	return 0;
}

static int tear_down(void **state)
{
	free(*state);
	return 0;
}

static void test_a_timer_among_sleepers_does_not_have_all_polled(void **state)
{
	struct pool *pool = *state;

	for (int i = 0; i < WORKING_TICKS; i++)
		tick(pool, i % QUIET_TICKS ? NOBODY : 0);
	assert_in_range(pool->polls / WORKING_TICKS, 1, THREADS / 15);
}

/* The order is another than that of the threads' ids, and is learnt in the first rounds. */
static void test_a_queue_is_caught_without_polling_all(void **state)
{
	enum {
		STRIDE = 387
	};
	struct pool *pool = *state;

	for (int i = 0; i < WORKING_TICKS; i++)
		tick(pool, i * STRIDE % THREADS);
	assert_in_range(pool->caught, 0.98 * WORKING_TICKS, WORKING_TICKS);

	pool->polls = pool->caught = 0;
	for (int i = 0; i < THREADS; i++)
		tick(pool, i * STRIDE % THREADS);
	assert_int_equal(pool->caught, THREADS);
	assert_in_range(pool->polls / THREADS, 1, THREADS / 5);
}

static void test_a_pool_in_no_order_is_caught_and_then_let_be(void **state)
{
	struct pool *pool = *state;
	uint64_t dice = 1;

	for (int i = 0; i < WORKING_TICKS; i++)
		tick(pool, (int)roll(&dice, THREADS));
	assert_in_range(pool->caught, 0.99 * WORKING_TICKS, WORKING_TICKS);

	rest(pool);
	rest(pool);
	tick(pool, NOBODY);
	assert_in_range(pool->polls, 1, THREADS / 20);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_a_timer_among_sleepers_does_not_have_all_polled),
		TEST(test_a_queue_is_caught_without_polling_all),
		TEST(test_a_pool_in_no_order_is_caught_and_then_let_be),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
