/* The time of tasks, on a simulated clock.  The simulation knows the truth. */
#include "tests/unit/unit.h"

#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "src/policy/task_clock.h"

#define PERIOD_NS (10 * NS_PER_MS)
#define READ_COST_NS (50 * NS_PER_US)

enum {
	PROCESSES_MAX = 9,
	KINDS = 2,
};

struct scenario {
	size_t processes;
	int64_t duration_ns;
	int64_t search_ns, partial_ns; /* the cost of listing; a partial one is impossible at 0 */

	/* So many tasks of each kind wait in each process, during this time. */
	size_t tasks[KINDS];
	int64_t from, until;
	bool is_busy; /* Otherwise its threads run only to start and to end those. */
};

struct process {
	struct task_clock clock;
	struct task_subset subset;
	int64_t weights[KINDS];
};

struct run {
	const struct scenario *scenario;
	uint64_t dice;
	struct budget budget;
	struct process processes[PROCESSES_MAX];
	size_t turn;

	struct process *reading;
	struct task_round round;
	int64_t work_left_ns;

	int64_t time[KINDS], unknown_ns, worked_ns, rounds, searches, stacks, all_read_at;
};

static void pay(struct run *run, const struct process *process, struct task_span span)
{
	int64_t first = task_subset_time(&process->subset, span.ns, process->weights[0]);
	int64_t all = task_subset_time(&process->subset, span.ns, process->subset.chosen_weight);

	run->time[0] += first;
	run->time[1] += all - first;
}

static void begin_round(struct run *run, int64_t now)
{
	const struct scenario *scenario = run->scenario;

	for (size_t tried = 0; !run->reading && tried < scenario->processes; tried++) {
		struct process *process = &run->processes[run->turn++ % scenario->processes];

		if (!task_clock_is_due(&process->clock, &run->budget, now))
			continue;

		bool is_partial =
			scenario->partial_ns && !task_clock_wants_search(&process->clock, now);
		run->reading = process;
		run->work_left_ns = is_partial ? scenario->partial_ns : scenario->search_ns;
		run->round =
			task_clock_begin_round(&process->clock, now, roll(&run->dice, INT32_MAX));
		run->round.cost_ns = run->work_left_ns;
		run->round.is_partial = is_partial;
	}
}

/* A search passes each task at some moment of its round. */
static void end_round(struct run *run, int64_t now)
{
	const struct scenario *scenario = run->scenario;
	struct process *process = run->reading;
	struct task_round *round = &run->round;
	int64_t weights[KINDS] = { 0 }, stacks = 0;

	for (size_t kind = 0; kind < KINDS; kind++) {
		for (size_t i = 0; i < scenario->tasks[kind]; i++) {
			int64_t at =
				round->began_at +
				(int64_t)roll(&run->dice, (uint64_t)(now - round->began_at) + 1);
			bool waits = at >= scenario->from && at < scenario->until;
			int64_t weight = waits ? task_subset_choose(&round->subset) : 0;

			weights[kind] += weight;
			stacks += weight > 0;
		}
	}
	round->cost_ns += stacks * READ_COST_NS;
	run->worked_ns += round->cost_ns;
	task_budget_spend(&run->budget, round, now);
	if (!process->clock.has_round)
		run->all_read_at = now;
	pay(run, process, task_clock_end_round(&process->clock, round, now));
	*process = (struct process){ process->clock, round->subset, { weights[0], weights[1] } };
	run->reading = NULL;
	run->rounds++;
	run->searches += !round->is_partial;
	run->stacks += stacks;
}

/* Returns for how long it has worked. */
static int64_t work(struct run *run, int64_t now, int64_t next_tick)
{
	int64_t slice_ns = task_slice_end(now, next_tick) - now, left_ns = slice_ns;

	for (begin_round(run, now); run->reading && left_ns; begin_round(run, now)) {
		int64_t ns = MIN(left_ns, run->work_left_ns);

		left_ns -= ns;
		run->work_left_ns -= ns;
		if (!run->work_left_ns)
			end_round(run, now);
	}
	return slice_ns - left_ns;
}

static bool lies_in(int64_t time, int64_t after, int64_t until)
{
	return time > after && time <= until;
}

static struct run simulate(const struct scenario *scenario, uint64_t seed)
{
	struct run run = { scenario, seed, .budget = task_budget() };

	for (size_t i = 0; i < scenario->processes; i++)
		run.processes[i].clock = task_clock_open(0);
	for (int64_t now = 0, last = 0; now < scenario->duration_ns;) {
		bool has_run = scenario->is_busy || lies_in(scenario->from, last, now) ||
			       lies_in(scenario->until, last, now);
		int64_t interval = PERIOD_NS / 2 + (int64_t)roll(&run.dice, PERIOD_NS);

		for (size_t i = 0; i < scenario->processes; i++)
			task_clock_tick(&run.processes[i].clock, now, has_run);
		assert_true(work(&run, now, now + interval) < interval);
		last = now;
		now += interval;
	}
	for (size_t i = 0; i < scenario->processes; i++) {
		struct process *process = &run.processes[i];
		struct task_span span = task_clock_settle(&process->clock, scenario->duration_ns);

		pay(&run, process, span);
		run.unknown_ns += process->clock.has_round ? 0 : span.ns;
	}
	return run;
}

/* Rests are of random length, and so keep it only on average. */
static void assert_keeps_budget(const struct run *run)
{
	const struct scenario *scenario = run->scenario;
	struct budget budget = task_budget();
	int64_t first_rounds_ns = (int64_t)scenario->processes * scenario->search_ns;

	assert_true(run->worked_ns <=
		    (int64_t)(1.05 * budget.share * (double)scenario->duration_ns) +
			    budget.burst_ns + first_rounds_ns);
}

/* No tick is late either: simulate() checks that in every scenario. */
static void test_slow_searches_of_a_cluster_leave_the_ticks_alone(void **state)
{
	const struct scenario cluster = { PROCESSES_MAX,  600 * NS_PER_SECOND, 100 * NS_PER_MS,
					  .tasks = { 3 }, .until = INT64_MAX,  .is_busy = true };
	struct run run = simulate(&cluster, 1);

	(void)state;
	assert_keeps_budget(&run);
	assert_true(run.all_read_at < 3 * NS_PER_SECOND);
	assert_true(run.rounds > 15 * (int64_t)PROCESSES_MAX);
	assert_int_equal(run.unknown_ns, 0);
	assert_int_equal(run.time[0], cluster.duration_ns * 3 * PROCESSES_MAX);
}

static void test_short_tasks_in_a_large_heap_get_their_half(void **state)
{
	const struct scenario server = {
		1, 200 * NS_PER_SECOND, 60 * NS_PER_MS, NS_PER_MS, { 100, 100 }, 0, INT64_MAX, true
	};
	int64_t whole = 200 * server.duration_ns;

	(void)state;
	for (uint64_t seed = 1; seed <= 5; seed++) {
		struct run run = simulate(&server, seed);

		assert_keeps_budget(&run);
		assert_int_equal(run.time[0] + run.time[1], whole);
		assert_in_range(run.time[0], whole / 100 * 49, whole / 100 * 51);
		assert_true(run.rounds > 10 * run.searches && run.searches > 30);
		assert_true(run.stacks < 64 * run.rounds);
	}
}

static struct scenario fibers_that_wait_a_second(uint64_t seed, int64_t search_ns, bool is_busy)
{
	int64_t from = 30 * NS_PER_SECOND + (int64_t)roll(&seed, NS_PER_SECOND);

	return (struct scenario){ 1,    from + 3 * NS_PER_SECOND, search_ns, 0, { 40 },
				  from, from + NS_PER_SECOND,     is_busy };
}

/* Each end is known to within half a tick, however long a search takes. */
static void test_40_fibers_that_wait_a_second_add_up_to_40_s(void **state)
{
	(void)state;
	for (uint64_t seed = 1; seed <= 200; seed++) {
		struct scenario fibers =
			fibers_that_wait_a_second(seed, (int64_t)seed * NS_PER_MS / 4, false);
		struct run run = simulate(&fibers, seed);

		assert_in_range(run.time[0], 40 * (NS_PER_SECOND - 3 * PERIOD_NS / 2),
				40 * (NS_PER_SECOND + 3 * PERIOD_NS / 2));
		assert_int_equal(run.rounds, 3);
	}
}

/* Then rounds are as rare as the budget makes them, and rarer still while the fibers wait. */
static void test_beside_a_busy_thread_they_do_so_on_average(void **state)
{
	enum {
		RUNS = 400
	};
	int64_t sum = 0;

	(void)state;
	for (uint64_t seed = 1; seed <= RUNS; seed++) {
		struct scenario fibers = fibers_that_wait_a_second(seed, 3 * NS_PER_MS, true);

		sum += simulate(&fibers, seed).time[0];
	}
	assert_in_range(sum / RUNS, 39 * NS_PER_SECOND, 41 * NS_PER_SECOND);
}

static void test_a_subset_of_any_crowd_adds_up_to_the_crowd(void **state)
{
	uint64_t dice = 1;

	(void)state;
	for (int round = 0; round < 300; round++) {
		size_t count = 1 + roll(&dice, 20000);
		int64_t ns = (int64_t)roll(&dice, INT32_MAX) * 1000;
		struct task_subset subset = task_subset_begin(round % 2 ? count : 0, dice);

		for (size_t i = 0; i < count; i++)
			task_subset_choose(&subset);
		assert_int_equal(task_subset_time(&subset, ns, subset.chosen_weight),
				 ns * (int64_t)count);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_slow_searches_of_a_cluster_leave_the_ticks_alone),
		cmocka_unit_test(test_short_tasks_in_a_large_heap_get_their_half),
		cmocka_unit_test(test_40_fibers_that_wait_a_second_add_up_to_40_s),
		cmocka_unit_test(test_beside_a_busy_thread_they_do_so_on_average),
		cmocka_unit_test(test_a_subset_of_any_crowd_adds_up_to_the_crowd),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
