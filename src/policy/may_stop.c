#include "src/policy/may_stop.h"

#include <sys/param.h>

#include "base/clock.h"

/* A busy machine makes lspy wait for a few time slices, and a starved lspy for far longer.  Whoever
 * allows more overhead than the default accepts a longer wait too.  So does a target that waits
 * that long all the time, as one with many more threads than CPUs does. */
#define WAIT_MAX_NS (20 * NS_PER_MS)
#define TARGET_WAITS_MAX 2
#define TARGET_WAITS_IN_MEAN 16

/* Stops resume when lspy has got its CPU promptly for this long. */
#define CALM_NS NS_PER_SECOND

/* Only a stop can show that stops are safe again, and it costs the target a long pause if not. */
#define AFTER_LONG_HOLD \
	((struct backoff_rule){ 2 * NS_PER_SECOND, .growth = 10, 200 * NS_PER_SECOND })
#define LONG_HOLD_IS_FORGOTTEN_NS (60 * NS_PER_SECOND)

#define WAITING_SHARE 0.1
#define WAITING_BURST_NS (50 * NS_PER_MS)

void stop_gate_init(struct stop_gate *gate, double max_overhead)
{
	*gate = (struct stop_gate){
		.allowed_ns = (int64_t)(MAX(max_overhead / DEFAULT_OVERHEAD, 1) * WAIT_MAX_NS),
		.waiting = { MAX(max_overhead, WAITING_SHARE), .burst_ns = WAITING_BURST_NS },
	};
}

void stop_gate_note_target_waits(struct stop_gate *gate, int64_t queued_ns, uint64_t waits)
{
	int64_t change_ns = queued_ns / (int64_t)waits - gate->target_wait_ns;

	gate->target_wait_ns += gate->target_wait_ns ? change_ns / TARGET_WAITS_IN_MEAN : change_ns;
}

int64_t stop_gate_longest_wait(const struct stop_gate *gate)
{
	return MAX(gate->allowed_ns, TARGET_WAITS_MAX * gate->target_wait_ns);
}

void stop_gate_note_own_waits(struct stop_gate *gate, int64_t now, int64_t queued_ns,
			      uint64_t waits, int64_t held_ns)
{
	if (queued_ns / (int64_t)MAX(waits, 1) > stop_gate_longest_wait(gate))
		gate->calm_at = now + CALM_NS;
	if (MIN(queued_ns, held_ns) <= stop_gate_longest_wait(gate))
		return;
	if (now - gate->after_long_hold.due_at > LONG_HOLD_IS_FORGOTTEN_NS)
		gate->after_long_hold = (struct backoff){ 0 };
	backoff_postpone(&gate->after_long_hold, AFTER_LONG_HOLD, now);
}

bool stop_gate_is_starved(const struct stop_gate *gate, int64_t now)
{
	return now < gate->calm_at || !backoff_is_due(&gate->after_long_hold, now);
}
