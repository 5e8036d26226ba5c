/* wall_clock.c - a stack earns every tick until its thread is seen to have moved.
 *
 * Which of those ticks were spent waiting for a CPU follows from the kernel's own counters.  The
 * state at each tick would not do: a woken thread looks asleep until it has got a CPU. */
#include <sys/param.h>

#include "src/policy/ledger.h"

enum {
	/* By chance, ticks find a thread running more or less often than its counter says.  A
	 * larger difference is forgotten, or it would bend the shares of a later time. */
	RUN_BALANCE_TICKS_MAX = 32,
};

void wall_clock_open(const struct ledger *ledger, struct account *account)
{
	account->settled_at = ledger->now;
	account->settled_ticks = ledger->ticks;
	account->settled_ns = ledger->watched_ns;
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

static void settle(struct ledger *ledger, struct account *account)
{
	int64_t ticks = ledger->ticks - account->settled_ticks;
	int64_t ns = ledger->watched_ns - account->settled_ns;

	if (!account_has_stack(ledger, account) || !ticks)
		return;

	/* Whole ticks only, so that each sample has one state.  What is left over is kept. */
	int64_t tick_ns = MAX(ns / ticks, 1);
	int64_t queued_ticks = MIN(MAX(queued_part(account, ns) + tick_ns / 2, 0) / tick_ns, ticks);
	int64_t queued_ns = queued_ticks == ticks ? ns : queued_ticks * tick_ns;
	struct charge own = { account->last, account->settled_at, ticks - queued_ticks,
			      .ns = ns - queued_ns };
	struct charge queued = { account->last, own.time_ns + own.ns, queued_ticks, queued_ns };

	queued.sample.labels = queued.sample.queued_labels;
	emit(ledger, own);
	emit(ledger, queued);

	int64_t most = RUN_BALANCE_TICKS_MAX * tick_ns;
	account->queued_ns -= queued_ns;
	account->run_ns -= account->last.is_asleep ? 0 : own.ns;
	account->run_ns = MAX(MIN(account->run_ns, most), -most);
	wall_clock_open(ledger, account);
}

static void add_sample(struct ledger *ledger, struct account *account, const struct sample *sample)
{
	settle(ledger, account);
	account->last = *sample;
	account->profile = ledger->profile;
}

const struct clock_kind wall_clock = { note_times, add_sample, settle, take_unsampled };
