/* turn_clock.h - for how long one call of a handler has kept its thread.
 *
 * It is given the turn at each look, and reads no clock. */
#pragma once

#include "remote/turn.h"

/* All zeroes is one that has had no look. */
struct turn_clock {
	struct turn turn;                     /* at the last look */
	int64_t absent_at, first_at, last_at; /* the look before it or 0, its first and its last */
};

struct turn_span {
	int64_t start_ns, ns;
};

/* Whether a look that shows `turn` finds the same call as the last one did. */
bool turn_clock_continues(const struct turn_clock *clock, const struct turn *turn);

void turn_clock_look(struct turn_clock *clock, const struct turn *turn, int64_t now);

/* Of the busy turn, if the look at `now` no longer shows it.  `period_ns` is that of the looks. */
struct turn_span turn_clock_span(const struct turn_clock *clock, int64_t now, int64_t period_ns);
