#include "remote/process/hold.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <unistd.h>

#include "base/clock.h"
#include "remote/process/sentinel.h"

#define SPIN_NS (100 * NS_PER_US)

static void set_alarm(struct hold *hold, int64_t ns)
{
	hold->alarm_set = tracer_set_alarm(hold->tracer, ns) && ns;
}

static void sleep_until_stop(struct hold *hold, int64_t deadline)
{
	struct stop *stop = &hold->stop;

	stop_poll(stop, hold->alarm_set);
	while (stop->kind == STOP_NOT_YET && clock_now() < deadline) {
		usleep(1);
		stop_poll(stop, hold->alarm_set);
	}
	if (stop->kind == STOP_NOT_YET)
		stop_poll_finally(stop);
}

static void await_stop(struct hold *hold, bool elsewhere, int64_t patience_ns)
{
	int64_t start = hold->since;

	while (elsewhere && clock_now() - start < SPIN_NS) {
		stop_poll(&hold->stop, false);
		if (hold->stop.kind != STOP_NOT_YET)
			return;
	}
	hold->was_slow = true;
	set_alarm(hold, patience_ns);

	int64_t fell_asleep = clock_now();
	sleep_until_stop(hold, start + patience_ns);

	int64_t slept_ns = clock_now() - fell_asleep;
	if (slept_ns < SPIN_NS || hold->stop.failed_call)
		return;
	/* While lspy slept, the thread was waiting for a CPU, which it would have done anyway.  But
	 * its stop woke lspy, so it was held for as long as lspy then waited for a CPU. */
	int64_t queued_before = hold->tracer->activity.queued_ns;
	tracer_read_activity(hold->tracer);
	hold->waited_ns = MAX(slept_ns - (hold->tracer->activity.queued_ns - queued_before), 0);
	hold->since += hold->waited_ns + (elsewhere ? SPIN_NS : 0);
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
	repair_at_stop(&hold->stop, &hold->state);
	if (has_registers && !hold->stop.failed_call)
		return HOLD_TAKEN;
	hold_release(hold);
	return HOLD_MISSED;
}

enum hold_result hold_take(struct hold *hold, struct tracer *tracer, pid_t tid, bool elsewhere,
			   int64_t patience_ns)
{
	*hold = (struct hold){ .tracer = tracer, .stop.tid = tid, .since = clock_now() };
	if (tracer->spent || tracer_obstacle() || !sentinel_can_add_repair(tid))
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
	await_stop(hold, elsewhere, patience_ns);
	/* The stop will come, and may cut a call short like any other. */
	if (hold->stop.kind == STOP_NOT_YET && !hold->stop.failed_call)
		tracer->unreleased = tid;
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

	bool is_left_to_repair = hold->needs_repair && !hold->stop.failed_call;
	if (is_left_to_repair)
		hold->tracer->unreleased = hold->tid;
	else
		repair_at_release(&hold->stop, &hold->state);

	/* Measured first: the thread may well take our CPU as soon as it is free. */
	int64_t held = clock_now() - hold->since;
	bool is_free = !is_left_to_repair && detach(hold);

	hold->tracer->spent |= !is_free;
	conclude(hold);
	return held;
}
