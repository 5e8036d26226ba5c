#include "src/sampling/accounts.h"

#include "base/clock.h"

/* A charge that exceeds a few periods by more than this is neither chance nor lag. */
#define LAG_MAX_NS (10 * NS_PER_MS)

enum {
	USUAL_PERIODS_MAX = 6,
};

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

static void emit_batch(struct ledger *ledger, struct account *account)
{
	size_t count = account->batch.count;

	for (size_t i = 0; i < count; i++) {
		struct sample_event *event = &account->batch.items[i];
		int64_t share = account->batch_ns / (int64_t)(count - i);

		event->values[EVENT_SAMPLES] = 1;
		event->values[EVENT_NANOSECONDS] = share;
		account->batch_ns -= share;
		recorder_send(ledger->recorder, event);
	}
	account->batch.count = 0;
}

static void add_to_batch(struct ledger *ledger, struct account *account, int64_t ns)
{
	struct sample_event *event = VEC_PUSH(account->batch);

	*event = account->last.event;
	event->time_ns = ledger->now;
	account->batch_ns += ns;
}

static void add_cpu_sample(struct ledger *ledger, struct account *account)
{
	int64_t ns = take_unsampled(ledger, account);
	/* The thread could not be sampled for a while, and this is the best stack for that time. */
	bool stands_alone = ns > USUAL_PERIODS_MAX * ledger->recorder->period_ns + LAG_MAX_NS;

	if (stands_alone)
		emit_batch(ledger, account);
	add_to_batch(ledger, account, ns);
	if (stands_alone || account->batch.count == ACCOUNT_BATCH_SIZE)
		emit_batch(ledger, account);
}

void account_add_stack(struct ledger *ledger, struct account *account,
		       const struct sample_origin *origin, const struct stack *stack)
{
	if (ledger->is_wall)
		account_settle(ledger, account);
	recorder_prepare(ledger->recorder, origin, stack, &account->last);
	if (!ledger->is_wall)
		add_cpu_sample(ledger, account);
}

bool account_has_stack(const struct ledger *ledger, const struct account *account)
{
	return recorder_knows(ledger->recorder, &account->last);
}

void account_settle(struct ledger *ledger, struct account *account)
{
	if (!account_has_stack(ledger, account))
		return;
	emit_batch(ledger, account);

	int64_t cpu_ns = take_unsampled(ledger, account);
	int64_t wall_ns = ledger->watched_ns - account->settled_ns;
	int64_t ticks = ledger->ticks - account->settled_ticks;
	int64_t weight = 1 + account->others;

	if (ledger->is_wall && wall_ns > 0)
		recorder_emit(ledger->recorder, &account->last, account->settled_at, weight * ticks,
			      weight * wall_ns);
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
	free(account->batch.items);
}
