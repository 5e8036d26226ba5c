#include "src/sampling/turn_clock.h"

#include <sys/param.h>

/* A sleeper shows only the registers that its frames have saved. */
static bool registers_agree(const struct regs *one, const struct regs *other)
{
	for (uint32_t left = one->known & other->known; left; left &= left - 1)
		if (one->value[__builtin_ctz(left)] != other->value[__builtin_ctz(left)])
			return false;
	return one->pc == other->pc;
}

bool turn_clock_continues(const struct turn_clock *clock, const struct turn *turn)
{
	const struct turn *last = &clock->turn;

	if (last->state != TURN_BUSY || turn->state != TURN_BUSY ||
	    !registers_agree(&last->dispatcher, &turn->dispatcher))
		return false;
	if (last->handler && turn->handler && last->handler != turn->handler)
		return false;
	return last->pass == turn->pass ||
	       (turn->resumption && last->resumption == turn->resumption);
}

void turn_clock_look(struct turn_clock *clock, const struct turn *turn, int64_t now)
{
	if (!turn_clock_continues(clock, turn)) {
		clock->absent_at = clock->last_at;
		clock->first_at = now;
	}
	clock->turn = *turn;
	clock->last_at = now;
}

/* It began and ended somewhere in the gaps around it.  If lspy was late, half of such a gap would
 * make a stall of any short handler, so no more than a period is added at either end. */
struct turn_span turn_clock_span(const struct turn_clock *clock, int64_t now, int64_t period_ns)
{
	int64_t before = clock->absent_at ? (clock->first_at - clock->absent_at) / 2 : 0;
	int64_t start_ns = clock->first_at - MIN(before, period_ns);
	int64_t end_ns = clock->last_at + MIN((now - clock->last_at) / 2, period_ns);

	return (struct turn_span){ start_ns, end_ns - start_ns };
}
