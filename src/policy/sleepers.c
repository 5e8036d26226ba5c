#include "src/policy/sleepers.h"

#include <sys/param.h>

#include "base/clock.h"

#define LONG_SLEEP_NS NS_PER_SECOND
#define TIME_PER_POLL_NS (250 * NS_PER_US)

/* A timer's thread that wakes now and then stays within this.  A pool at work does not. */
#define WORK_SHARE 0.01
#define WORK_BURST_NS (20 * NS_PER_MS)

/* After their last work, all are polled for at most this long. */
#define SWEEPING_MAX_NS NS_PER_SECOND

#define EXPECTED_FOR_NS (2 * NS_PER_SECOND)

enum {
	POLLS_MIN = 16,
	EXPECTED_BEHIND = 16,
};

void sleepers_init(struct sleepers *sleepers)
{
	*sleepers = (struct sleepers){
		.line = { .before = &sleepers->line, .behind = &sleepers->line },
		.unexpected_work = { .share = WORK_SHARE, .burst_ns = WORK_BURST_NS },
	};
}

void sleepers_begin_tick(struct sleepers *sleepers, int64_t now, int64_t interval_ns)
{
	sleepers->polls_all = !budget_allows(&sleepers->unexpected_work, now);
	sleepers->first = sleepers->end < sleepers->met ? sleepers->end : 0;
	sleepers->end = sleepers->first + MAX(interval_ns / TIME_PER_POLL_NS, POLLS_MIN);
	sleepers->met = sleepers->polled = 0;
}

bool sleepers_were_swept(const struct sleepers *sleepers)
{
	return sleepers->polled > sleepers->end - sleepers->first;
}

bool sleeper_is_long_asleep(const struct sleeper *sleeper, int64_t now)
{
	return sleeper->active_at && now - sleeper->active_at > LONG_SLEEP_NS;
}

bool sleepers_is_polled(struct sleepers *sleepers, const struct sleeper *sleeper, int64_t now)
{
	size_t number = sleepers->met;

	if (!sleeper_is_long_asleep(sleeper, now))
		return true;
	sleepers->met++;

	bool has_turn = number >= sleepers->first && number < sleepers->end;
	bool is_polled = has_turn || sleepers->polls_all || now < sleeper->expected_until;
	sleepers->polled += is_polled;
	return is_polled;
}

void sleeper_leave_line(struct sleeper *sleeper)
{
	if (!sleeper->before)
		return;
	sleeper->before->behind = sleeper->behind;
	sleeper->behind->before = sleeper->before;
	sleeper->before = sleeper->behind = NULL;
}

void sleepers_note_active(struct sleepers *sleepers, struct sleeper *sleeper, int64_t now)
{
	sleeper_leave_line(sleeper);
	sleeper->active_at = now;
	sleeper->before = sleepers->line.before;
	sleeper->behind = &sleepers->line;
	sleeper->before->behind = sleeper;
	sleeper->behind->before = sleeper;
}

void sleepers_note_waking(struct sleepers *sleepers, struct sleeper *sleeper, int64_t now,
			  int64_t work_ns)
{
	bool was_expected = now < sleeper->expected_until;
	struct sleeper *next = sleeper->behind;

	sleeper->expected_until = 0;
	if (!sleeper_is_long_asleep(sleeper, now))
		return;
	for (int i = 0; i < EXPECTED_BEHIND && next != &sleepers->line; i++) {
		next->expected_until = now + EXPECTED_FOR_NS;
		next = next->behind;
	}
	if (was_expected)
		return;
	budget_spend(&sleepers->unexpected_work, now, work_ns);
	budget_forgive(&sleepers->unexpected_work, now + SWEEPING_MAX_NS);
}
