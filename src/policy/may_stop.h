/* may_stop.h - whether lspy can afford to stop a thread just now.
 *
 * A thread is held until lspy gets a CPU to release it.  A starved lspy would freeze it. */
#pragma once

#include "base/budget.h"
#include "remote/observe/observation.h"

struct stop_gate {
	int64_t allowed_ns;     /* by the options, for one wait of lspy for a CPU */
	int64_t target_wait_ns; /* a moving average of how long the target's threads wait for one */
	int64_t calm_at;
	struct backoff after_long_hold;

	/* For threads to get a CPU, which they need in order to stop.  With many that have none,
	 * lspy would do nothing but wait for them. */
	struct budget waiting;
};

/* `max_overhead` is a share of the time. */
void stop_gate_init(struct stop_gate *gate, double max_overhead);

/* A thread of the target has waited for a CPU for `queued_ns`, in so many waits. */
void stop_gate_note_target_waits(struct stop_gate *gate, int64_t queued_ns, uint64_t waits);

/* An lspy that waits longer for a CPU is starved. */
int64_t stop_gate_longest_wait(const struct stop_gate *gate);

/* Since the last tick, lspy has waited for a CPU for `queued_ns`, in so many waits.  That tick's
 * longest hold was `held_ns`. */
void stop_gate_note_own_waits(struct stop_gate *gate, int64_t now, int64_t queued_ns,
			      uint64_t waits, int64_t held_ns);

bool stop_gate_is_starved(const struct stop_gate *gate, int64_t now);
