/* Observations of a real thread, played to the policy.  They check what the made-up machine
 * assumes.
 *
 * observations.txt is of an event loop that shares a CPU with two busy processes, on Linux 6.18.
 * `tests/unit/test_replayed PID` prints a new one. */
#include "tests/unit/unit.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "remote/observe/observer.h"
#include "src/policy/policy.h"

#define PERIOD_NS (10 * NS_PER_MS)
#define ROW "{ %" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRIu64 ", .state = %d },\n"

enum {
	LOOKS = 1000,
};

enum label {
	RUNNING,
	QUEUED,
	SLEEPING,
	LABEL_COUNT,
};

static const struct observation looks[LOOKS] = {
#include "tests/sim/observations.txt"
};
static const struct observation *const first = &looks[0], *const last = &looks[LOOKS - 1];
static int64_t charged_ns[LABEL_COUNT];

static size_t read_nothing(struct memory *memory, const struct memory_span *spans, size_t count)
{
	(void)memory, (void)spans, (void)count;
	return 0;
}

static int save(pid_t pid)
{
	struct memory memory = { .read = read_nothing };
	struct observer observer = { 0 };
	struct tracer self = { 0 };
	struct task task;
	uint64_t dice = 1;

	task_init(&task, pid, pid);
	task_init(&self.self, getpid(), getpid());
	for (int i = 0; i < LOOKS; i++) {
		usleep((useconds_t)((PERIOD_NS / 2 + roll(&dice, PERIOD_NS)) / NS_PER_US));

		tracer_read_activity(&self);

		const struct observation *seen =
			observer_look(&observer, &task, &memory, &self, clock_now());
		printf(ROW, seen->now_ns, seen->run_ns, seen->queued_ns, seen->switches,
		       (int)seen->state);
	}
	return 0;
}

static void test_the_kernel_counts_as_the_made_up_one_does(void **state)
{
	size_t states[THREAD_GONE + 1] = { 0 };

	(void)state;
	for (const struct observation *seen = first + 1; seen <= last; seen++) {
		const struct observation *before = seen - 1;

		states[seen->state]++;
		assert_in_range(seen->run_ns - before->run_ns, 0,
				seen->now_ns - before->now_ns + OBSERVATION_LAG_NS);
		/* A wait is counted when the thread gets its CPU, and no sleep ends without that.
		 */
		if (seen->switches == before->switches)
			assert_true(
				seen->queued_ns == before->queued_ns &&
				(before->state != THREAD_ASLEEP || seen->state == THREAD_ASLEEP));
	}
	assert_true(states[THREAD_ASLEEP] && states[THREAD_ON_CPU] && states[THREAD_QUEUED]);
}

static void emit(struct ledger *ledger, const struct charge *charge)
{
	(void)ledger;
	charged_ns[charge->sample.labels] += charge->ns;
}

/* Returns the time that found no sample. */
static int64_t play(bool is_wall)
{
	const struct policy_config config = { PERIOD_NS, 1, .is_wall = is_wall };
	struct process_policy process = { 0 };
	struct thread_policy thread = { 0 };
	struct policy policy;

	memset(charged_ns, 0, sizeof charged_ns);
	policy_init(&policy, &config, emit, first->now_ns);
	policy_skip_past(&policy, &thread, &process, first);
	for (const struct observation *seen = first + 1; seen <= last; seen++) {
		bool is_asleep = seen->state == THREAD_ASLEEP;
		const struct outcome outcome = { seen->now_ns, .has_stack = true, is_asleep,
						 seen->run_ns, seen->switches };
		const struct sample sample = { .labels = is_asleep ? SLEEPING : RUNNING,
					       .queued_labels = QUEUED,
					       .is_asleep = is_asleep };

		policy_begin_tick(&policy, &(struct observation){ .now_ns = seen->now_ns });
		if (policy_choose(&policy, &process, &thread, seen) != ACTION_SKIP &&
		    policy_note(&policy, &thread, &outcome))
			policy_add_sample(&policy, &thread, &sample);
		policy_end_tick(&policy, seen->now_ns, 0, 0);
	}
	policy_settle_thread(&policy, &process, &thread, false);

	int64_t unsampled_ns = policy_settle_process(&policy, &process, true);
	thread_policy_deinit(&thread);
	unsampled_deinit(&process.unsampled);
	policy_deinit(&policy);
	return unsampled_ns;
}

static void test_cpu_time_is_the_kernel_s(void **state)
{
	(void)state;
	assert_int_equal(play(false), 0);
	assert_int_equal(charged_ns[RUNNING], last->run_ns - first->run_ns);
}

static void test_wall_time_is_split_as_the_kernel_has_it(void **state)
{
	int64_t elapsed_ns = last->now_ns - first->now_ns, point_ns = elapsed_ns / 100;
	int64_t run_ns = last->run_ns - first->run_ns,
		queued_ns = last->queued_ns - first->queued_ns;

	(void)state;
	assert_int_equal(play(true), 0);
	assert_int_equal(charged_ns[RUNNING] + charged_ns[QUEUED] + charged_ns[SLEEPING],
			 elapsed_ns);
	assert_in_range(charged_ns[RUNNING], run_ns - point_ns, run_ns + point_ns);
	assert_in_range(charged_ns[QUEUED], queued_ns - point_ns, queued_ns + point_ns);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_the_kernel_counts_as_the_made_up_one_does),
		cmocka_unit_test(test_cpu_time_is_the_kernel_s),
		cmocka_unit_test(test_wall_time_is_split_as_the_kernel_has_it),
	};

	return argc > 1 ? save((pid_t)strtol(argv[1], NULL, 10))
			: cmocka_run_group_tests(tests, NULL, NULL);
}
