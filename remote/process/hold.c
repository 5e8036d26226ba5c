#include "remote/process/hold.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <unistd.h>

#include "base/clock.h"
#include "remote/process/sentinel.h"
#include "remote/process/syscalls.h"

#define SPIN_NS (100 * NS_PER_US)
#define DEADLINE_NS (100 * NS_PER_MS)

/* It repeats, in case it first rings just before the wait begins. */
static void set_alarm(struct hold *hold, int64_t ns)
{
	struct itimerspec times = { clock_timespec(ns), clock_timespec(ns) };
	int failed = timer_settime(hold->tracer->alarm, 0, &times, NULL);

	hold->alarm_set = ns && !failed;
}

static void await_stop(struct hold *hold, bool elsewhere)
{
	struct stop *stop = &hold->stop;
	int64_t start = hold->since;

	while (elsewhere && clock_now() - start < SPIN_NS) {
		stop_poll(stop, false);
		if (stop->kind != STOP_NOT_YET)
			return;
	}
	hold->was_slow = true;
	if (hold->tracer->has_alarm)
		set_alarm(hold, DEADLINE_NS);

	stop_poll(stop, hold->alarm_set);
	while (stop->kind == STOP_NOT_YET && clock_now() - start < DEADLINE_NS) {
		usleep(1);
		stop_poll(stop, hold->alarm_set);
	}
	if (stop->kind == STOP_NOT_YET)
		stop_poll_finally(stop);
	/* Until now it was waiting for a CPU, which it would have done anyway. */
	if (!stop->failed_call)
		hold->since = clock_now();
}

/* ESRCH is no failure: a thread can be killed at any time. */
static void note_error(struct hold *hold, const char *call)
{
	if (errno && errno != ESRCH)
		stop_note_failure(&hold->stop, call);
}

/* Every hold ends here, whether the thread was let go or waits for the tracer's end. */
static void conclude(struct hold *hold)
{
	struct tracer *tracer = hold->tracer;

	if (hold->alarm_set)
		set_alarm(hold, 0);
	if (hold->stop.failed_call) {
		tracer->failed_ns += clock_now() - hold->since;
		tracer_note_failure(tracer, hold->stop.failed_call, hold->stop.error);
	} else if (hold->tid) {
		tracer->failures_in_a_row = 0;
	}
	hold->tid = 0;
	tracer->hold = NULL;
	if (!tracer->spent)
		sentinel_hold_is_over();
}

static enum hold_result refuse(struct hold *hold)
{
	int error = errno;

	if (error != EPERM && error != EACCES)
		note_error(hold, "PTRACE_SEIZE");
	conclude(hold);
	errno = error;
	return HOLD_REFUSED;
}

static enum hold_result abandon(struct hold *hold)
{
	hold->tracer->spent = true;
	conclude(hold);
	return HOLD_MISSED;
}

static enum hold_result read_state(struct hold *hold)
{
	errno = 0;

	bool has_registers = registers_read(hold->tid, &hold->state);
	if (!has_registers)
		note_error(hold, "PTRACE_GETREGSET");
	/* It has only just entered the call, since it was seen running. */
	hold->restart = hold->stop.kind != STOP_JOB_CONTROL && hold->state.failed_with_eintr &&
			syscall_needs_restart(hold->state.syscall);
	if (has_registers && !hold->stop.failed_call)
		return HOLD_TAKEN;
	hold_release(hold);
	return HOLD_MISSED;
}

enum hold_result hold_take(struct hold *hold, struct tracer *tracer, pid_t tid, bool elsewhere)
{
	*hold = (struct hold){ .tracer = tracer, .stop.tid = tid, .since = clock_now() };
	if (tracer->spent || tracer_obstacle())
		return HOLD_MISSED;

	tracer->hold = hold;
	sentinel_hold_begins();
	if (ptrace(PTRACE_SEIZE, tid, 0L, 0L))
		return refuse(hold);
	hold->since = clock_now();
	if (ptrace(PTRACE_INTERRUPT, tid, 0L, 0L)) {
		note_error(hold, "PTRACE_INTERRUPT");
		return abandon(hold);
	}
	await_stop(hold, elsewhere);
	if (hold->stop.kind == STOP_NOT_YET || hold->stop.kind == STOP_GONE)
		return abandon(hold);
	hold->tid = hold->stop.tid;
	return read_state(hold);
}

/* False if the thread stays traced until the tracer ends. */
static bool detach(struct hold *hold)
{
	/* PTRACE_DETACH would drop a signal that it is not told of.  The tracer's end does not. */
	if (hold->stop.kind == STOP_UNKNOWN)
		return false;

	/* It fails for a thread killed meanwhile, which its parent cannot reap yet. */
	long failed = ptrace(PTRACE_DETACH, hold->tid, 0L, (long)hold->stop.signal);
	if (failed)
		note_error(hold, "PTRACE_DETACH");
	return !failed;
}

int64_t hold_release(struct hold *hold)
{
	if (!hold->tid)
		return 0;

	if (hold->restart)
		registers_restart_syscall(hold->tid, &hold->state, hold->stop.signal);

	/* Measured first: the thread may well take our CPU as soon as it is free. */
	int64_t held = clock_now() - hold->since;
	bool is_free = detach(hold);

	hold->tracer->spent |= !is_free;
	conclude(hold);
	return held;
}
