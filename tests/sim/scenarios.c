/* The sampler's policy against programs and machines whose truth is known.
 *
 * With LSPY_SIM_FIGURES set, it prints each scenario's figures.  An argument such as 'wall*'
 * selects scenarios by name. */
#include "tests/unit/unit.h"

#include <math.h>
#include <stdio.h>

#include "tests/sim/profiler.h"

/* The slow builds are there to find other faults.  So is one that CI makes after the first. */
#if defined(__SANITIZE_ADDRESS__) || !defined(__OPTIMIZE__) || defined(SHORT_SIMULATION)
#define TICKS 100000
#define ONE_POINT 0.032 /* as wide, in standard errors */
#else
#define TICKS 1000000
#define ONE_POINT 0.01
#endif

#define US NS_PER_US
#define MS NS_PER_MS
#define OVERHEAD_MAX 0.0505
#define OWN_CPU_MAX 0.25
#define SECONDS_PER_HOUR 3600

#define SPLIT .steps = { { PLACE_HEAVY, .cpu_ns = 6 * MS }, { PLACE_LIGHT, .cpu_ns = 2 * MS } }
#define JOB(ns)                                           \
	.steps = { { PLACE_WAIT, .cpu_ns = 20 * US },     \
		   { PLACE_HEAVY, .cpu_ns = (ns)*3 / 4 }, \
		   { PLACE_LIGHT, .cpu_ns = (ns) / 4 } }
#define CALLS_OFTEN .call_share = 0.02, .yields_in_call = 0.8
#define STEADY                                                                          \
	{                                                                               \
		1, .steps = { { PLACE_STEADY, .cpu_ns = 5 * MS } }, .sleep_ns = 15 * MS \
	}
#define RIVALS(count)                                                                       \
	{                                                                                   \
		count, .steps = { { PLACE_STEADY, .cpu_ns = 1000 * MS } }, .is_rival = true \
	}
#define POOL(ns) 120, JOB(ns), .ending = AWAITS_JOB, .cpus = 2

struct trial {
	const char *name;
	struct scenario scenario;

	/* Bounds of its own, where they are not 0. */
	double points_max;       /* of error in a share, in place of one */
	double queue_points_max; /* the same, where the time in the run queue is counted too */
	double ticks_per_second_min, samples_per_second_min, polls_per_tick_max;
	double long_holds_max; /* in an hour */
	double stop_share_min; /* of the ticks */
	double each_stops_per_second_min;
};

/* clang-format off */
static const struct trial trials[] = {
	{ "a busy thread", .scenario = { .crews = { { 1, SPLIT } } }, .ticks_per_second_min = 98 },
	{ "a clock that lags under one function only", .scenario = { .crews = {
		{ 1, .steps = { { PLACE_HEAVY, .cpu_ns = 6 * MS }, { PLACE_LIGHT, .cpu_ns = 2 * MS, .reads_own_clock = true } } } }, .rate = 499 } },
	{ "holds of 6 ms", .scenario = { .crews = { { 1, SPLIT, .hold_ns = 6 * MS } } } },
	{ "holds of 6 ms for one thread of many", .scenario = { .crews = { { 1, SPLIT, .hold_ns = 6 * MS }, { 4, .steps = { { PLACE_STEADY, .cpu_ns = 5 * MS } }, .cpus = 2 } } } },
	{ "a thread among rivals", .scenario = { .crews = { { 1, SPLIT, CALLS_OFTEN }, RIVALS(3) } } },
	{ "long time slices", .scenario = { .crews = { { 1, SPLIT, CALLS_OFTEN, .slice_ns = 12 * MS }, RIVALS(1) } } },
	{ "an event loop among rivals", .scenario = { .crews = { { 1, JOB(1 * MS), .sleep_ns = 1 * MS }, RIVALS(1) } } },
	{ "a late lspy on the thread's CPU", .scenario = { .crews = { { 1, SPLIT, CALLS_OFTEN } }, .shares_cpu = true, .lateness = 0.3 } },
	{ "a late lspy, the thread and a rival on one CPU", .scenario = { .crews = { { 1, SPLIT, CALLS_OFTEN }, RIVALS(1) },
		.shares_cpu = true, .lateness = 0.3 } },
	{ "an lspy that is slow to wake", .scenario = { .crews = { { 1, SPLIT, .call_share = 0.2 } }, .shares_cpu = true, .wake_up_ns = 200 * US } },
	{ "a thread that is never seen on a CPU", .scenario = { .crews = { { 1, SPLIT } }, .misreads_cpu = true } },
	{ "threads of 5 ms", .scenario = { .crews = { STEADY, { 16, JOB(5 * MS), .ending = EXITS, .job_every_ns = 12 * MS, .cpus = 2 } } } },
	{ "threads of 5 ms and a late lspy", .scenario = { .crews = { STEADY, { 16, JOB(5 * MS), .ending = EXITS, .job_every_ns = 12 * MS, .cpus = 2 } },
		.shares_cpu = true, .lateness = 0.3 } },
	{ "threads of 80 ms", .scenario = { .crews = { STEADY, { 16, JOB(80 * MS), .ending = EXITS, .job_every_ns = 200 * MS, .cpus = 2 } } } },
	{ "a pool in no order", .scenario = { .crews = { STEADY, { POOL(10 * MS), .job_every_ns = 30 * MS } } } },
	{ "a pool that takes turns, in bursts", .scenario = { .crews = { STEADY, { POOL(10 * MS), .job_every_ns = 20 * MS, .takes_turns = true,
		.burst = 20, .sleep_ns = 3000 * MS } } } },
	{ "a pool of processes", .scenario = { .crews = { STEADY, { POOL(5 * MS), .job_every_ns = 60 * MS, .are_processes = true } } } },
	/* A thread that is polled late in a long tick is met late in its job. */
	{ "a pool that is costly to poll", .scenario = { .crews = { { 200, JOB(10 * MS), .ending = AWAITS_JOB, .job_every_ns = 30 * MS } }, .poll_ns = 20 * US } },
	{ "a timer among sleepers", .scenario = { .crews = { { 1, JOB(1 * MS), .sleep_ns = 1500 * MS }, STEADY, { POOL(1 * MS) } } },
		.polls_per_tick_max = 50 },
	{ "64 busy threads on two CPUs", .scenario = { .crews = { { 64, SPLIT, .cpus = 2, .slice_ns = 4 * MS } }, .shares_cpu = true },
		.ticks_per_second_min = 70, .samples_per_second_min = 70 },
	{ "gVisor", .scenario = { .crews = { { 1, JOB(10 * MS), .sleep_ns = 10 * MS } }, .is_gvisor = true } },
	/* Nothing there tells a thread that has a CPU from one that wants it. */
	{ "gVisor and a rival", .points_max = 5, .scenario = { .crews = { { 1, JOB(1 * MS), .sleep_ns = 1 * MS }, RIVALS(1) }, .is_gvisor = true } },
	{ "a suspended lspy", .scenario = { .crews = { { 1, SPLIT } }, .suspending = 0.001 } },
	{ "a starved lspy", .scenario = { .crews = { { 1, SPLIT } }, .starving = 0.3 }, .long_holds_max = 4, .stop_share_min = 0.8 },
	{ "an lspy that is starved now and then", .scenario = { .crews = { { 1, SPLIT } }, .starving = 0.002 }, .long_holds_max = 25 },
	{ "lspy under a CPU quota", .scenario = { .crews = { { 1, SPLIT } }, .cpu_quota = 0.01 }, .stop_share_min = 0.99 },

	{ "wall: a loop that never sleeps", .scenario = { .crews = { { 1, SPLIT, CALLS_OFTEN } }, .is_wall = true } },
	{ "wall: a thread among rivals", .scenario = { .crews = { { 1, SPLIT }, RIVALS(3) }, .is_wall = true } },
	{ "wall: a thread that loses its CPU in calls", .scenario = { .crews = { { 1, SPLIT, CALLS_OFTEN }, RIVALS(1) }, .is_wall = true } },
	/* lspy cannot wait for each of its stops, so its last stack gets some of its time in the queue. */
	{ "wall: the same among more rivals", .queue_points_max = 15, .scenario = { .crews = { { 1, SPLIT, CALLS_OFTEN }, RIVALS(3) }, .is_wall = true } },
	{ "wall: the same with long time slices", .scenario = { .crews = { { 1, SPLIT, CALLS_OFTEN, .slice_ns = 12 * MS }, RIVALS(1) }, .is_wall = true } },
	{ "wall: a late lspy on the thread's CPU", .scenario = { .crews = { { 1, SPLIT, CALLS_OFTEN } }, .is_wall = true, .shares_cpu = true, .lateness = 0.3 } },
	{ "wall: a late lspy, the thread and a rival on one CPU", .queue_points_max = 6, .scenario = { .crews = { { 1, SPLIT, CALLS_OFTEN }, RIVALS(1) },
		.is_wall = true, .shares_cpu = true, .lateness = 0.3 } },
	{ "wall: long holds of a thread among rivals", .scenario = { .crews = { { 1, SPLIT, .hold_ns = 1 * MS }, RIVALS(3) }, .is_wall = true } },
	{ "wall: a throttled thread", .scenario = { .crews = { { 1, SPLIT, .slice_ns = 20 * MS },
		{ 1, .steps = { { PLACE_STEADY, .cpu_ns = 1000 * MS } }, .is_rival = true, .slice_ns = 80 * MS } }, .is_wall = true } },
	{ "wall: a thread that never gets a CPU", .scenario = { .crews = { { 1, .steps = { { PLACE_STEADY, .cpu_ns = 1000 * MS } }, .is_rival = true, .slice_ns = INT64_MAX / 2 }, { 1, SPLIT } }, .is_wall = true } },
	{ "wall: an event loop", .scenario = { .crews = { { 1, JOB(2 * MS), .sleep_ns = 6 * MS } }, .is_wall = true } },
	{ "wall: an event loop among rivals", .scenario = { .crews = { { 1, JOB(10 * MS), .sleep_ns = 20 * MS }, RIVALS(2) }, .is_wall = true } },
	{ "wall: threads of 5 ms", .scenario = { .crews = { STEADY, { 16, JOB(5 * MS), .ending = EXITS, .job_every_ns = 40 * MS, .cpus = 2 } }, .is_wall = true } },
	/* The counters of a thread that has ended can no longer tell how long it was queued. */
	{ "wall: threads of 5 ms that queue", .points_max = 2, .scenario = { .crews = { STEADY, { 16, JOB(5 * MS), .ending = EXITS, .job_every_ns = 12 * MS, .cpus = 2 } }, .is_wall = true } },
	{ "wall: a pool in no order", .scenario = { .crews = { STEADY, { POOL(10 * MS), .job_every_ns = 30 * MS } }, .is_wall = true } },
	{ "wall: a pool that takes turns, in bursts", .scenario = { .crews = { STEADY, { POOL(10 * MS), .job_every_ns = 20 * MS, .takes_turns = true,
		.burst = 20, .sleep_ns = 3000 * MS } }, .is_wall = true } },
	{ "wall: a large pool with rare jobs", .scenario = { .crews = { { 1, .steps = { { PLACE_STEADY, .cpu_ns = 1 * MS } }, .sleep_ns = 100 * MS }, { 200, JOB(2 * MS), .ending = AWAITS_JOB, .job_every_ns = 220 * MS, .cpus = 2 } }, .is_wall = true } },
	{ "wall: 64 busy threads on two CPUs", .scenario = { .crews = { { 64, SPLIT, .cpus = 2, .slice_ns = 4 * MS } }, .is_wall = true, .shares_cpu = true },
		.ticks_per_second_min = 60 },
	{ "wall: the same, and an lspy that may move", .scenario = { .crews = { { 64, SPLIT, .cpus = 2, .slice_ns = 4 * MS } }, .is_wall = true, .shares_cpu = true,
		.may_move = true }, .ticks_per_second_min = 60, .each_stops_per_second_min = 0.5 },
	{ "wall: gVisor", .scenario = { .crews = { { 1, JOB(10 * MS), .sleep_ns = 30 * MS } }, .is_wall = true, .is_gvisor = true } },
	{ "wall: gVisor, and short runs between two sleeps", .scenario = { .crews = { { 1, JOB(100 * US), .sleep_ns = 50 * MS, .other_sleep_ns = 400 * MS } }, .is_wall = true, .is_gvisor = true } },
	{ "wall: a suspended lspy", .scenario = { .crews = { { 1, JOB(10 * MS), .sleep_ns = 30 * MS } }, .is_wall = true, .suspending = 0.001 } },
};
/* clang-format on */

/* Of the time in the first so many conditions. */
static double sum(const double ns[PLACE_COUNT][CONDITION_COUNT], int conditions)
{
	double total = 0;

	for (int place = 0; place < PLACE_COUNT; place++)
		for (int condition = 0; condition < conditions; condition++)
			total += ns[place][condition];
	return total;
}

/* The worst error in the share that a place has of the running time.  In CPU time, what is under a
 * marker counts against it. */
static double error_of_places(const struct machine *machine, const struct findings *findings,
			      bool is_wall)
{
	double found = sum(findings->ns, 1) + (is_wall ? 0 : (double)findings->unsampled_ns);
	double worst = 0;

	for (int place = 0; place < PLACE_COUNT; place++)
		worst = fmax(worst, fabs(findings->ns[place][RUNS] / found -
					 machine->ns[place][RUNS] / sum(machine->ns, 1)));
	return worst;
}

/* The worst error in the share that one place in one condition has of all the time. */
static double error_of_conditions(const struct machine *machine, const struct findings *findings)
{
	double found = sum(findings->ns, CONDITION_COUNT) + (double)findings->unsampled_ns;
	double truth = sum(machine->ns, CONDITION_COUNT), worst = 0;

	for (int place = 0; place < PLACE_COUNT; place++)
		for (int condition = 0; condition < CONDITION_COUNT; condition++)
			worst = fmax(worst, fabs(findings->ns[place][condition] / found -
						 machine->ns[place][condition] / truth));
	return worst;
}

static void play(void **state)
{
	const struct trial *trial = *state;
	const struct scenario *scenario = &trial->scenario;
	struct machine machine;
	struct findings found;

	profiler_play(scenario, TICKS, &machine, &found);
	free(machine.threads);

	double seconds = (double)found.elapsed_ns / NS_PER_SECOND;
	/* In the wall time of a pool, all work together is less than a point.  So is a cheap
	 * call's. */
	bool judges_work = !scenario->is_wall || scenario->crews[0].call_share ||
			   (machine.served && machine.served->ending == AWAITS_JOB);
	double error = judges_work ? error_of_places(&machine, &found, scenario->is_wall) : 0;
	double wall_error = scenario->is_wall ? error_of_conditions(&machine, &found) : 0;
	double held = (double)found.most_held_ns / (double)found.elapsed_ns;
	double polls = (double)found.polls / TICKS;
	double points_max = fmax(trial->points_max, 1);

	if (getenv("LSPY_SIM_FIGURES"))
		printf("%-48s off by %5.2f and %5.2f points, held %.2f%%, %3.0f Hz, %3.0f "
		       "samples/s, "
		       "%3.0f polls, %ld long holds\n",
		       trial->name, 100 * error, 100 * wall_error, 100 * held, TICKS / seconds,
		       (double)found.samples / seconds, polls, (long)found.long_holds);
	assert_int_equal(found.charged_ns + found.unsampled_ns, found.expected_ns);
	assert_true(error <= points_max * ONE_POINT);
	assert_true(wall_error <= fmax(points_max, trial->queue_points_max) * ONE_POINT);
	assert_true(held <= OVERHEAD_MAX);
	assert_true(scenario->is_gvisor || !found.needless_captures);
	assert_true((double)found.long_holds <= trial->long_holds_max * seconds / SECONDS_PER_HOUR);
	assert_true((double)found.worked_ns <= OWN_CPU_MAX * (double)found.elapsed_ns);
	assert_true((double)found.stops >= trial->stop_share_min * TICKS);
	assert_true((double)found.fewest_stops / seconds >= trial->each_stops_per_second_min);
	assert_true(TICKS / seconds >= trial->ticks_per_second_min);
	assert_true((double)found.samples / seconds >= trial->samples_per_second_min);
	assert_true(!trial->polls_per_tick_max || polls <= trial->polls_per_tick_max);
	assert_int_equal(found.totals.gap_ns > 0, scenario->suspending > 0);
}

int main(int argc, char **argv)
{
	struct CMUnitTest tests[ARRAY_SIZE(trials)];

	for (size_t i = 0; i < ARRAY_SIZE(trials); i++)
		tests[i] = (struct CMUnitTest){ trials[i].name, play,
						.initial_state = (void *)&trials[i] };
	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
