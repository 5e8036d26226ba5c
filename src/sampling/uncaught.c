#include "src/sampling/uncaught.h"

#include <sys/param.h>

#include "base/clock.h"
#include "remote/process/task.h"

/* A reading takes longer with each thread.  While nothing is hidden, it is charged so much that
 * there are four a second. */
#define READING_SHARE 0.004
#define QUIET_READING_COST_NS NS_PER_MS

/* By chance fewer threads are caught than their time makes likely, so a claim may get more than it
 * asks for.  Far more than that belongs to threads of another kind. */
#define CLAIM_PAID_MAX 1.5

enum {
	/* A thread that has used the worth of so many samples is not of those that get missed.
	 */
	SHORT_SAMPLES_MAX = 3,
	CLAIMS_MAX = 1024,
};

void uncaught_deinit(struct uncaught *uncaught)
{
	free(uncaught->claims.items);
}

void uncaught_read_clock(struct uncaught *uncaught, pid_t pid)
{
	int64_t clock_ns = proc_read_cpu_clock(pid);

	/* A clock that has gone back is that of a new process with the same id. */
	if (clock_ns < uncaught->clock_ns)
		return;
	uncaught->clock_ns = clock_ns;
	uncaught->hidden_ns = clock_ns - uncaught->booked_ns;
}

void uncaught_watch_clock(struct uncaught *uncaught, pid_t pid, int64_t now)
{
	uncaught->reading.share = READING_SHARE;
	if (!budget_allows(&uncaught->reading, now))
		return;

	int64_t start = clock_now();
	uncaught_read_clock(uncaught, pid);

	int64_t end = clock_now();
	int64_t least = uncaught->hidden_ns > TASK_CLOCK_LAG_NS ? 0 : QUIET_READING_COST_NS;
	budget_spend(&uncaught->reading, end, MIN(MAX(end - start, least), QUIET_READING_COST_NS));
}

void uncaught_skip(struct uncaught *uncaught, pid_t pid)
{
	int64_t hidden_ns = uncaught->hidden_ns;

	uncaught_read_clock(uncaught, pid);
	uncaught->booked_ns += uncaught->hidden_ns - hidden_ns;
	uncaught->hidden_ns = hidden_ns;
}

static int64_t unpaid_ns(const struct uncaught *uncaught)
{
	return MAX(uncaught->hidden_ns + uncaught->balance_ns, 0);
}

int64_t uncaught_accounted_ns(const struct uncaught *uncaught)
{
	return uncaught->booked_ns + uncaught->hidden_ns - unpaid_ns(uncaught);
}

static void pay_claims(struct uncaught *uncaught, struct ledger *ledger)
{
	int64_t claimed_ns = 0;

	for (size_t i = 0; i < uncaught->claims.count; i++)
		claimed_ns += uncaught->claims.items[i].ns;

	double part = MIN((double)unpaid_ns(uncaught) / (double)MAX(claimed_ns, 1), CLAIM_PAID_MAX);
	for (size_t i = 0; i < uncaught->claims.count; i++) {
		struct claim *claim = &uncaught->claims.items[i];
		int64_t ns = (int64_t)(part * (double)claim->ns);

		claim->event.values[EVENT_NANOSECONDS] = ns;
		if (ns)
			recorder_send(ledger->recorder, &claim->event);
		uncaught->balance_ns -= ns;
	}
	uncaught->claims.count = 0;
}

static int64_t claim_of(const struct account *account, bool has_ended)
{
	if (!account->samples)
		return 0;

	int64_t worth_ns = account->stood_for_ns / account->samples;
	if (account->charged_ns < SHORT_SAMPLES_MAX * worth_ns)
		return account->stood_for_ns - account->charged_ns;
	/* Its time between the last look and its end is hidden. */
	return has_ended ? worth_ns / 2 : 0;
}

void uncaught_collect(struct uncaught *uncaught, struct ledger *ledger, struct account *account,
		      bool has_ended)
{
	struct claim claim = { account->last.event, claim_of(account, has_ended) };

	claim.event.time_ns = account->sampled_at;
	uncaught->balance_ns += account_close(ledger, account);
	if (claim.ns > 0)
		*VEC_PUSH(uncaught->claims) = claim;
	if (uncaught->claims.count == CLAIMS_MAX)
		pay_claims(uncaught, ledger);
}

int64_t uncaught_mark(struct ledger *ledger, const struct sample_origin *origin, const char *marker,
		      int64_t ns)
{
	if (ns <= TASK_CLOCK_LAG_NS)
		return 0;

	struct recorder *recorder = ledger->recorder;
	struct frame frame = { .function = functions_marker(recorder->catalog->functions, marker) };
	const struct stack stack = { .frames = { .items = &frame, .count = 1 } };
	struct recorded recorded = { 0 };

	recorder_prepare(recorder, origin, &stack, &recorded);
	recorder_emit(recorder, &recorded, ledger->now, 0, ns);
	recorded_deinit(&recorded);
	return ns;
}

void uncaught_settle(struct uncaught *uncaught, struct ledger *ledger,
		     const struct sample_origin *origin)
{
	pay_claims(uncaught, ledger);

	int64_t ns = uncaught_mark(ledger, origin, UNSAMPLED_THREADS, unpaid_ns(uncaught));
	uncaught->balance_ns -= ns;
	ledger->unsampled_threads_ns += ns;
}
