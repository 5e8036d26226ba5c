#include "src/sampling/accounts.h"

void ledger_end_tick(struct ledger *ledger, int64_t interval_ns)
{
	ledger->ticks++;
	ledger->watched_ns += interval_ns;
}

int64_t ledger_missed_cpu_ns(const struct ledger *ledger)
{
	return ledger->unsampled_cpu_ns + ledger->lost_cpu_ns;
}

void account_open(const struct ledger *ledger, struct account *account)
{
	account->settled_at = ledger->now;
	account->settled_ticks = ledger->ticks;
	account->settled_ns = ledger->watched_ns;
}

void account_charge_cpu(struct ledger *ledger, struct account *account, int64_t ns)
{
	if (ledger->is_wall)
		return;
	account->unsampled_ns += ns;
	ledger->unsampled_cpu_ns += ns;
}

static int64_t take_unsampled(struct ledger *ledger, struct account *account)
{
	int64_t ns = account->unsampled_ns;

	account->unsampled_ns = 0;
	ledger->unsampled_cpu_ns -= ns;
	return ns;
}

void account_add_stack(struct ledger *ledger, struct account *account,
		       const struct sample_origin *origin, const struct stack *stack)
{
	if (ledger->is_wall)
		account_settle(ledger, account);
	recorder_prepare(ledger->recorder, origin, stack, &account->last);
	if (ledger->is_wall)
		return;

	int64_t ns = take_unsampled(ledger, account);
	recorder_emit(ledger->recorder, &account->last, ledger->now, 1, ns);
}

bool account_has_stack(const struct ledger *ledger, const struct account *account)
{
	return recorder_knows(ledger->recorder, &account->last);
}

void account_settle(struct ledger *ledger, struct account *account)
{
	if (!account_has_stack(ledger, account))
		return;

	int64_t cpu_ns = take_unsampled(ledger, account);
	int64_t wall_ns = ledger->watched_ns - account->settled_ns;
	int64_t ticks = ledger->ticks - account->settled_ticks;

	if (ledger->is_wall && wall_ns > 0)
		recorder_emit(ledger->recorder, &account->last, account->settled_at, ticks,
			      wall_ns);
	else if (cpu_ns > 0)
		recorder_emit(ledger->recorder, &account->last, ledger->now, 0, cpu_ns);
	account_open(ledger, account);
}

void account_close(struct ledger *ledger, struct account *account)
{
	account_settle(ledger, account);
	ledger->lost_cpu_ns += take_unsampled(ledger, account);
}

void account_deinit(struct account *account)
{
	recorded_deinit(&account->last);
}
