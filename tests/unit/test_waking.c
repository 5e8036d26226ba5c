/* When a thread that slept on a socket may be stopped.  It sleeps on; its CPU times are made up. */
#include "tests/unit/unit.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "remote/observe/waking.h"
#include "remote/process/syscalls.h"

static struct task sleeper;
static struct task_activity activity;
static struct waking waking;
static uint8_t stack_byte;

static size_t read_stack(struct memory *memory, const struct memory_span *spans, size_t count)
{
	(void)memory;
	for (size_t i = 0; i < count; i++)
		memset(spans[i].buffer, stack_byte, spans[i].size);
	return count;
}

static struct memory stack = { .read = read_stack };

static int start_sleeper(void **state)
{
	struct proc_syscall call;
	int pair[2];

	(void)state;
	if (socketpair(AF_UNIX, SOCK_STREAM, 0, pair))
		return -1;

	pid_t pid = fork();
	if (!pid) {
		close(pair[1]);
		_exit((int)recv(pair[0], &stack_byte, 1, 0));
	}
	task_init(&sleeper, pid, pid);
	for (int tries = 0; pid > 0 && tries < 20000; tries++) {
		if (task_read_syscall(&sleeper, &call) && syscall_may_time_out_twice(pid, &call))
			return 0;
		usleep(1000);
	}
	return -1;
}

static int end_sleeper(void **state)
{
	(void)state;
	return sleeper.pid <= 0 || kill(sleeper.pid, SIGKILL) || waitpid(sleeper.pid, NULL, 0) < 0;
}

static int forget(void **state)
{
	(void)state;
	waking = (struct waking){ 0 };
	return 0;
}

static bool is_spared_after(int64_t run_ns, bool changes_stack)
{
	waking_note_sleep(&waking, &sleeper, &stack, &activity);
	activity.run_ns += run_ns;
	activity.slices++;
	stack_byte += changes_stack;
	waking_note_activity(&waking, &activity);
	return waking_is_under_way(&waking, &stack);
}

static void test_a_stall_that_is_charged_as_cpu_time_is_no_way_out(void **state)
{
	uint64_t dice = 1;

	(void)state;
	for (int wake = 0; wake < 3000; wake++) {
		uint64_t charged = roll(&dice, wake % 100 ? 60 * NS_PER_US : 8 * NS_PER_MS);

		assert_true(is_spared_after((int64_t)charged, false));
	}
}

static void test_a_change_on_the_stack_is_one_at_once(void **state)
{
	(void)state;
	assert_false(is_spared_after(0, true));
	assert_true(is_spared_after(0, false));
}

static void test_traceless_work_is_sampled_while_it_lasts(void **state)
{
	(void)state;
	for (int wake = 0; wake < 40; wake++)
		is_spared_after(NS_PER_MS, false);
	for (int wake = 0; wake < 1000; wake++)
		assert_false(is_spared_after(NS_PER_MS, false));
	for (int wake = 0; wake < 300; wake++)
		is_spared_after(20 * NS_PER_US, false);
	assert_true(is_spared_after(0, false));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(test_a_stall_that_is_charged_as_cpu_time_is_no_way_out,
				       forget),
		cmocka_unit_test_setup(test_a_change_on_the_stack_is_one_at_once, forget),
		cmocka_unit_test_setup(test_traceless_work_is_sampled_while_it_lasts, forget),
	};

	return cmocka_run_group_tests(tests, start_sleeper, end_sleeper);
}
