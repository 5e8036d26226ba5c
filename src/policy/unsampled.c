#include "src/policy/unsampled.h"

#include <sys/param.h>

#include "remote/observe/observation.h"

/* By chance fewer threads are caught than their time makes likely, so a claim may get more than it
 * asks for.  Far more than that belongs to threads of another kind. */
#define CLAIM_PAID_MAX 1.5

enum {
	/* A thread that has run for so many ticks is not of those that get missed. */
	SHORT_TICKS_MAX = 3,
	CLAIMS_MAX = 1024,
};

static void pay_claims(struct unsampled *pool, struct ledger *ledger, struct unsampled *all);

static void add_claim(struct unsampled *pool, struct ledger *ledger, struct charge claim)
{
	if (claim.ns > 0)
		*VEC_PUSH(pool->claims) = claim;
	if (pool->claims.count == CLAIMS_MAX)
		pay_claims(pool, ledger, NULL);
}

static void pay_claims(struct unsampled *pool, struct ledger *ledger, struct unsampled *all)
{
	int64_t claimed_ns = 0;

	for (size_t i = 0; i < pool->claims.count; i++)
		claimed_ns += pool->claims.items[i].ns;

	double part = MIN((double)MAX(pool->ns, 0) / (double)MAX(claimed_ns, 1), CLAIM_PAID_MAX);
	for (size_t i = 0; i < pool->claims.count; i++) {
		struct charge paid = pool->claims.items[i], rest = paid;

		paid.ns = (int64_t)(part * (double)paid.ns);
		rest.ns -= paid.ns;
		pool->ns -= paid.ns;
		if (paid.ns)
			ledger->emit(ledger, &paid);
		if (all)
			add_claim(all, ledger, rest);
	}
	pool->claims.count = 0;
}

/* On average, a sample stands for one interval of CPU time. */
static int64_t claim_of(const struct cpu_totals *totals, bool has_ended)
{
	if (!totals->samples)
		return 0;

	int64_t interval_ns = totals->intervals_ns / totals->samples;
	if (totals->ns < SHORT_TICKS_MAX * interval_ns)
		return totals->intervals_ns - totals->ns;
	/* Its time between the last look and its end was never seen. */
	return has_ended ? interval_ns / 2 : 0;
}

void unsampled_collect(struct unsampled *pool, struct ledger *ledger, struct account *account,
		       bool has_ended)
{
	struct cpu_totals totals = cpu_clock_take_totals(account);
	int64_t claim_ns = claim_of(&totals, has_ended);

	/* Its samples share the claim, or the ends of jobs would weigh too much. */
	for (size_t i = 0; i < account->batch.count; i++) {
		struct charge claim = account->batch.items[i];

		claim.count = 0;
		claim.ns = claim_ns / (int64_t)account->batch.count;
		add_claim(pool, ledger, claim);
	}
	ledger->clock->settle(ledger, account);
	pool->ns += ledger->clock->take_unsampled(ledger, account);
}

int64_t unsampled_settle(struct unsampled *pool, struct ledger *ledger, struct unsampled *all)
{
	pay_claims(pool, ledger, all);

	int64_t ns = MAX(pool->ns, 0);
	bool is_chance = all && !cpu_clock_is_overdue(ledger, ns);

	/* This little is within the error of the kernel's clocks.  It is kept, and may add up. */
	if (!all && ns <= OBSERVATION_LAG_NS)
		return 0;
	pool->ns -= ns;
	if (is_chance)
		all->ns += ns;
	return is_chance ? 0 : ns;
}
