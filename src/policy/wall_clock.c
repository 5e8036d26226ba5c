/* wall_clock.c - a stack earns every tick until its thread is seen to have moved.
 *
 * How many of those ticks were spent waiting for a CPU follows from the kernel's own counters.  The
 * state at each tick would not do: a woken thread looks asleep until it has got a CPU.  The state
 * only decides which of the runnable stacks get those ticks. */
#include <sys/param.h>

#include "src/policy/ledger.h"

enum {
	/* By chance, ticks find a thread running more or less often than its counter says.  A
	 * larger difference is forgotten, or it would bend the shares of a later time. */
	RUN_BALANCE_TICKS_MAX = 32,

	/* The states may take a thread's total away from its counters by this many ticks, and by
	 * one more for each so many in which it was runnable. */
	LEEWAY_TICKS = 4,
	TICKS_PER_FURTHER_LEEWAY = 200,

	/* A thread that is never seen fairly must not keep one stack for good. */
	STAND_IN_TICKS_MAX = 6,
};

void wall_clock_open(const struct ledger *ledger, struct account *account)
{
	account->settled_at = ledger->now;
	account->settled_ticks = ledger->ticks;
	account->settled_ns = ledger->watched_ns;
	account->ticks_seen_queued = 0;
}

void wall_clock_note_queued_tick(struct account *account)
{
	account->ticks_seen_queued++;
}

static void note_times(struct account *account, int64_t run_ns, int64_t queued_ns)
{
	account->run_ns += run_ns;
	account->queued_ns += queued_ns;
}

static int64_t take_unsampled(const struct ledger *ledger, struct account *account)
{
	int64_t ns = ledger->watched_ns - account->settled_ns;

	if (ns)
		account->run_ns = account->queued_ns = 0;
	wall_clock_open(ledger, account);
	return ns;
}

static void emit(struct ledger *ledger, struct charge charge)
{
	if (charge.count)
		ledger->emit(ledger, &charge);
}

/* How much of `ns` under the last stack the thread has waited for a CPU. */
static int64_t queued_part(const struct account *account, int64_t ns)
{
	/* A runnable thread has waited for as long as it has not run. */
	if (!account->last.is_asleep)
		return MIN(ns - account->run_ns, account->queued_ns);
	/* The rest of its waiting came after it was woken. */
	return account->queued_ns + MIN(account->run_ns, 0);
}

/* A thread often loses its CPU in a system call, and waits there.  Between two ticks it both runs
 * and waits, so the counters alone would give that call CPU time which it never used. */
static int64_t ticks_to_mark_queued(const struct ledger *ledger, struct account *account,
				    int64_t ticks, int64_t tick_ns, int64_t counted)
{
	if (account->last.is_asleep)
		return counted;
	account->runnable_ticks += ticks;

	int64_t leeway = LEEWAY_TICKS + account->runnable_ticks / TICKS_PER_FURTHER_LEEWAY;
	int64_t seen = MIN(account->ticks_seen_queued, ticks);
	int64_t extra_ns = account->extra_queued_ns + (seen - counted) * tick_ns;

	if (llabs(extra_ns) > MIN(leeway, RUN_BALANCE_TICKS_MAX) * ledger->period_ns)
		return counted;
	account->extra_queued_ns = extra_ns;
	return seen;
}

/* The sample to charge for ticks that are not marked as queued. */
static struct sample sample_for_own(struct account *account, int64_t ticks)
{
	/* An endpoint that makes many calls has fewer fair samples, and must not lose its time. */
	bool is_alike = account->last_fair.endpoint == account->last.endpoint &&
			!account->last_fair.ticket == !account->last.ticket;

	if (!account->last.is_unfair || !is_alike || account->fair_ticks_left <= 0)
		return account->last;
	account->fair_ticks_left -= ticks;
	return account->last_fair;
}

static int64_t part_of(int64_t ns, int64_t ticks, int64_t some_ticks)
{
	return some_ticks == ticks ? ns : some_ticks * (ns / ticks);
}

static void settle(struct ledger *ledger, struct account *account)
{
	int64_t ticks = ledger->ticks - account->settled_ticks;
	int64_t ns = ledger->watched_ns - account->settled_ns;

	if (!account_has_stack(ledger, account) || !ticks)
		return;

	/* Whole ticks only, so that each sample has one state.  What is left over is kept. */
	int64_t tick_ns = MAX(ns / ticks, 1);
	int64_t counted = MIN(MAX(queued_part(account, ns) + tick_ns / 2, 0) / tick_ns, ticks);
	int64_t queued_ticks = ticks_to_mark_queued(ledger, account, ticks, tick_ns, counted);
	int64_t queued_ns = part_of(ns, ticks, queued_ticks);
	int64_t own_ticks = ticks - queued_ticks;
	struct charge own = { sample_for_own(account, own_ticks), account->settled_at, own_ticks,
			      .ns = ns - queued_ns };
	struct charge queued = { account->last, own.time_ns + own.ns, queued_ticks, queued_ns };

	queued.sample.labels = queued.sample.queued_labels;
	emit(ledger, own);
	emit(ledger, queued);

	int64_t most = RUN_BALANCE_TICKS_MAX * tick_ns;
	int64_t counted_ns = part_of(ns, ticks, counted);

	account->queued_ns -= counted_ns;
	account->run_ns -= account->last.is_asleep ? 0 : ns - counted_ns;
	account->run_ns = MAX(MIN(account->run_ns, most), -most);
	wall_clock_open(ledger, account);
}

static void add_sample(struct ledger *ledger, struct account *account, const struct sample *sample)
{
	settle(ledger, account);
	if (!account_has_stack(ledger, account))
		account->fair_ticks_left = 0;
	account->last = *sample;
	account->profile = ledger->profile;
	if (!sample->is_asleep && !sample->is_unfair) {
		account->last_fair = *sample;
		account->fair_ticks_left = STAND_IN_TICKS_MAX;
	}
}

const struct clock_kind wall_clock = { note_times, add_sample, settle, take_unsampled };
