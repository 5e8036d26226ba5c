/* sleepers.h - which of the threads that have long been asleep are polled at a tick.
 *
 * To poll a thousand takes 2 ms, so they take turns.  But the threads of a large pool also sleep
 * for long, and their jobs would be over before their turns came.  Most pools wake their threads in
 * the order in which they fell asleep, so when one has run, those behind it are polled at every
 * tick. While others keep being found to have worked, all are. */
#pragma once

#include <stddef.h>

#include "base/budget.h"

/* Per thread; all zeroes at first. */
struct sleeper {
	struct sleeper *before, *behind; /* in the order in which they were last active */
	int64_t active_at;               /* the last tick at which it was found to have run */
	int64_t expected_until;
};

struct sleepers {
	struct sleeper line; /* stands for both ends of it */
	struct budget unexpected_work;

	/* Long sleepers are numbered as the tick meets them.  From `first` up to `end`, it is their
	 * turn. */
	size_t met, first, end, polled;
	bool polls_all;
};

void sleepers_init(struct sleepers *sleepers);
void sleepers_begin_tick(struct sleepers *sleepers, int64_t now, int64_t interval_ns);

/* Whether the last tick has polled more than a turn's worth. */
bool sleepers_were_swept(const struct sleepers *sleepers);

/* Call once a tick for each thread that is not known to be runnable. */
bool sleepers_is_polled(struct sleepers *sleepers, const struct sleeper *sleeper, int64_t now);

/* For a thread that is new, or is found to have run. */
void sleepers_note_active(struct sleepers *sleepers, struct sleeper *sleeper, int64_t now);

/* Call first, if it was last seen asleep. */
void sleepers_note_waking(struct sleepers *sleepers, struct sleeper *sleeper, int64_t now,
			  int64_t work_ns);

bool sleeper_is_long_asleep(const struct sleeper *sleeper, int64_t now);
void sleeper_leave_line(struct sleeper *sleeper);
