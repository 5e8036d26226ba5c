#include "src/policy/may_stop.h"

#include <sys/param.h>

#include "base/clock.h"

/* A busy machine makes lspy wait for a few time slices, and a starved lspy for far longer.  Whoever
 * allows more overhead than the default accepts a longer wait too. */
#define WAIT_MAX_NS (20 * NS_PER_MS)
#define DEFAULT_OVERHEAD 0.05

/* Stops resume when lspy has got its CPU promptly for this long. */
#define CALM_NS NS_PER_SECOND

/* Only a stop can show that stops are safe again, and it costs the target a long pause if not. */
#define AFTER_LONG_HOLD \
	((struct backoff_rule){ 10 * NS_PER_SECOND, .growth = 2, 300 * NS_PER_SECOND })

#define WAITING_SHARE 0.25
#define WAITING_BURST_NS (50 * NS_PER_MS)

void stop_gate_init(struct stop_gate *gate, double max_overhead)
{
	*gate = (struct stop_gate){
		.wait_max_ns = (int64_t)(MAX(max_overhead / DEFAULT_OVERHEAD, 1) * WAIT_MAX_NS),
		.waiting = { MAX(max_overhead, WAITING_SHARE), .burst_ns = WAITING_BURST_NS },
	};
}

void stop_gate_note_own_waits(struct stop_gate *gate, int64_t now, int64_t queued_ns,
			      uint64_t waits, int64_t held_ns)
{
	if (queued_ns / (int64_t)MAX(waits, 1) > gate->wait_max_ns)
		gate->calm_at = now + CALM_NS;
	if (MIN(queued_ns, held_ns) > gate->wait_max_ns)
		backoff_postpone(&gate->after_long_hold, AFTER_LONG_HOLD, now);
}

bool stop_gate_is_starved(const struct stop_gate *gate, int64_t now)
{
	return now < gate->calm_at || !backoff_is_due(&gate->after_long_hold, now);
}

bool stop_gate_may_wait(const struct stop_gate *gate, int64_t now)
{
	return budget_allows(&gate->waiting, now);
}

void stop_gate_note_wait(struct stop_gate *gate, int64_t now, int64_t waited_ns)
{
	budget_spend(&gate->waiting, now, waited_ns);
}
