/* cpu_clock.c - a thread's samples share the CPU time that the kernel has charged to it.
 *
 * They do so evenly, in small batches.  The time since the last sample would be a biased weight:
 * the kernel's figure lags by up to one of its ticks, but not for code that has just woken up or
 * has just read its CPU clock. */
#include <sys/param.h>

#include "remote/observe/observation.h"
#include "src/policy/ledger.h"

enum {
	BATCH_SIZE = 32,
	/* A thread that uses so many periods of CPU time is all but sure to be sampled. */
	USUAL_PERIODS_MAX = 6,
};

bool cpu_clock_is_overdue(const struct ledger *ledger, int64_t unsampled_ns)
{
	/* Where lspy cannot keep its rate, one short interval must not make every thread overdue.
	 */
	int64_t mean_interval_ns = ledger->watched_ns / MAX(ledger->ticks, 1);
	int64_t period = MAX(MAX(ledger->interval_ns, mean_interval_ns), ledger->period_ns);

	return unsampled_ns > USUAL_PERIODS_MAX * period + OBSERVATION_LAG_NS;
}

struct cpu_totals cpu_clock_take_totals(struct account *account)
{
	struct cpu_totals totals = account->since_close;

	account->since_close = (struct cpu_totals){ 0 };
	return totals;
}

static void note_times(struct account *account, int64_t run_ns, int64_t queued_ns)
{
	(void)queued_ns;
	account->unsampled_ns += run_ns;
	account->since_close.ns += run_ns;
}

static int64_t take_unsampled(const struct ledger *ledger, struct account *account)
{
	int64_t ns = account->unsampled_ns;

	(void)ledger;
	account->unsampled_ns = 0;
	return ns;
}

static void emit_batch(struct ledger *ledger, struct account *account)
{
	size_t count = account->batch.count;

	for (size_t i = 0; i < count; i++) {
		struct charge *charge = &account->batch.items[i];

		charge->ns = account->batch_ns / (int64_t)(count - i);
		account->batch_ns -= charge->ns;
		ledger->emit(ledger, charge);
	}
	account->batch.count = 0;
}

static void add_sample(struct ledger *ledger, struct account *account, const struct sample *sample)
{
	account->last = *sample;
	account->profile = ledger->profile;
	account->since_close.samples++;
	account->since_close.intervals_ns += ledger->interval_ns;
	*VEC_PUSH(account->batch) = (struct charge){ *sample, ledger->now, .count = 1 };
	account->batch_ns += take_unsampled(ledger, account);
	if (account->batch.count == BATCH_SIZE)
		emit_batch(ledger, account);
}

static void settle(struct ledger *ledger, struct account *account)
{
	if (!account_has_stack(ledger, account))
		return;
	emit_batch(ledger, account);

	struct charge rest = { account->last, ledger->now, .ns = take_unsampled(ledger, account) };
	if (rest.ns > 0)
		ledger->emit(ledger, &rest);
}

const struct clock_kind cpu_clock = { note_times, add_sample, settle, take_unsampled };
