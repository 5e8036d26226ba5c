/* What the observer makes of /proc, whose files change between two of its reads. */
#include "tests/unit/unit.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "remote/observe/observer.h"

enum {
	TICK_NS = 10000000,
	OTHER_CPU = 9999,
};

static struct task task;
static struct observer observer;
static int64_t now;

static void empty(int fd)
{
	assert_int_equal(ftruncate(fd, 0), 0);
	assert_int_equal(lseek(fd, 0, SEEK_SET), 0);
}

static void show_state(char state)
{
	enum {
		FIELDS_BEFORE_CPU = 35
	};

	empty(task.stat_fd);
	dprintf(task.stat_fd, "%d (worker) %c", task.tid, state);
	for (int i = 0; i < FIELDS_BEFORE_CPU; i++)
		dprintf(task.stat_fd, " 1");
	dprintf(task.stat_fd, " %d 0 0 0 0 0 0 0 0 0 0 0 0 0\n", OTHER_CPU);
}

static void show_times(int arrivals, int run_ns, int queued_ns)
{
	empty(task.schedstat_fd);
	dprintf(task.schedstat_fd, "%d %d %d\n", run_ns, queued_ns, arrivals);
}

static void show_arrivals(int arrivals, int run_ns)
{
	show_times(arrivals, run_ns, 0);
}

static void show_departures(int departures)
{
	empty(task.sched_fd);
	dprintf(task.sched_fd,
		"\nse.exec_start : 1.0\nse.sum_exec_runtime : 1.0\n"
		"nr_switches : %d\n",
		departures);
}

static enum run_state look(void)
{
	now += TICK_NS;
	return observer_look(&observer, &task, NULL, NULL, now)->state;
}

static int make_task(void **state)
{
	(void)state;
	observer = (struct observer){ 0 };
	task_init(&task, getpid(), getpid());
	task.stat_fd = memfd_create("stat", 0);
	task.schedstat_fd = memfd_create("schedstat", 0);
	task.sched_fd = memfd_create("sched", 0);
	return 0;
}

static int close_task(void **state)
{
	(void)state;
	task_deinit(&task);
	return 0;
}

/* The first look finds it runnable, but by its last read the thread has left its CPU for good. */
static enum run_state state_after_a_race(char later_state)
{
	if (!on_cpu_can_tell())
		skip();
	show_arrivals(6, 5000);
	show_state('R');
	show_departures(6);
	assert_int_equal(look(), THREAD_QUEUED);

	show_arrivals(6, 6000);
	show_state(later_state);
	return look();
}

static void test_a_thread_that_ends_during_a_look_is_gone_at_the_next(void **state)
{
	(void)state;
	assert_int_equal(state_after_a_race('Z'), THREAD_GONE);
}

static void test_a_thread_that_falls_asleep_during_a_look_is_asleep_at_the_next(void **state)
{
	(void)state;
	assert_int_equal(state_after_a_race('S'), THREAD_ASLEEP);
}

static void test_a_time_slice_that_fills_an_interval_does_not_prove_a_cpu(void **state)
{
	enum {
		SLICE_NS = 8000000,
		TURNS_OF_RIVALS_NS = 100000000,
	};

	(void)state;
	assert_int_equal(state_after_a_race('R'), THREAD_QUEUED);

	for (int turn = 1; turn <= 3; turn++) {
		show_times(6 + turn, turn * SLICE_NS, turn * TURNS_OF_RIVALS_NS);
		show_departures(6 + turn);
		assert_int_equal(look(), THREAD_QUEUED);
	}
}

static void test_a_thread_without_rivals_is_on_a_cpu_though_an_arrival_was_missed(void **state)
{
	(void)state;
	assert_int_equal(state_after_a_race('R'), THREAD_QUEUED);

	show_arrivals(6, 2 * TICK_NS);
	assert_int_equal(look(), THREAD_ON_CPU);
}

#define WITH_TASK(test) cmocka_unit_test_setup_teardown(test, make_task, close_task)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_TASK(test_a_thread_that_ends_during_a_look_is_gone_at_the_next),
		WITH_TASK(test_a_thread_that_falls_asleep_during_a_look_is_asleep_at_the_next),
		WITH_TASK(test_a_time_slice_that_fills_an_interval_does_not_prove_a_cpu),
		WITH_TASK(test_a_thread_without_rivals_is_on_a_cpu_though_an_arrival_was_missed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
