#include "src/sampling/accounts.h"

#include <sys/param.h>

#include "remote/process/task.h"

enum {
	/* A thread that uses so many periods of CPU time is all but sure to be sampled. */
	USUAL_PERIODS_MAX = 6,
};

void ledger_end_tick(struct ledger *ledger, int64_t interval_ns)
{
	ledger->ticks++;
	ledger->watched_ns += interval_ns;
}

void account_open(const struct ledger *ledger, struct account *account)
{
	account->settled_at = ledger->now;
	account->settled_ticks = ledger->ticks;
	account->settled_ns = ledger->watched_ns;
}

void account_charge_cpu(const struct ledger *ledger, struct account *account, int64_t ns)
{
	if (ledger->is_wall)
		return;
	account->unsampled_ns += ns;
	account->charged_ns += ns;
}

static int64_t take_unsampled(struct account *account)
{
	int64_t ns = account->unsampled_ns;

	account->unsampled_ns = 0;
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

bool account_is_overdue(const struct ledger *ledger, const struct account *account)
{
	int64_t period = MAX(ledger->interval_ns, ledger->recorder->period_ns);

	return account->unsampled_ns > USUAL_PERIODS_MAX * period + TASK_CLOCK_LAG_NS;
}

static void add_cpu_sample(struct ledger *ledger, struct account *account)
{
	/* The thread could not be sampled for a while, and this is the best stack for that time. */
	bool stands_alone = account_is_overdue(ledger, account);
	int64_t ns = take_unsampled(account);

	account->samples++;
	account->stood_for_ns += ledger->sample_worth_ns;
	account->sampled_at = ledger->now;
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

	int64_t cpu_ns = take_unsampled(account);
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

int64_t account_close(struct ledger *ledger, struct account *account)
{
	account_settle(ledger, account);
	account->charged_ns = account->samples = account->stood_for_ns = 0;
	return take_unsampled(account);
}

void account_deinit(struct account *account)
{
	recorded_deinit(&account->last);
	free(account->batch.items);
}
