/* may_stop.h - whether lspy can afford to stop a thread just now.
 *
 * A thread is held until lspy gets a CPU to release it.  A starved lspy would freeze it. */
#pragma once

#include "base/budget.h"
#include "remote/observe/observation.h"

struct stop_gate {
	int64_t wait_max_ns; /* for a CPU; an lspy that waits longer is starved */
	int64_t calm_at;
	struct backoff after_long_hold;
	struct budget waiting; /* for threads to get a CPU, which they need in order to stop */
};

/* `max_overhead` is a share of the time. */
void stop_gate_init(struct stop_gate *gate, double max_overhead);

/* Since the last tick, lspy has waited for a CPU for `queued_ns`, in so many waits.  That tick's
 * longest hold was `held_ns`. */
void stop_gate_note_own_waits(struct stop_gate *gate, int64_t now, int64_t queued_ns,
			      uint64_t waits, int64_t held_ns);

bool stop_gate_is_starved(const struct stop_gate *gate, int64_t now);

/* For a thread that has no CPU.  With many of those, lspy would do nothing but wait for them. */
bool stop_gate_may_wait(const struct stop_gate *gate, int64_t now);
void stop_gate_note_wait(struct stop_gate *gate, int64_t now, int64_t waited_ns);
