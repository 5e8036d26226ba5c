#include "src/sampling/tasks.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/hash.h"

#define SHARE_OF_A_CORE 0.025

enum {
	READ_IN_FULL = 256, /* Of more tasks than this, about as many are chosen by chance. */

	/* Requests move in convoys, so many small rounds tell more than a few full ones.  Where a
	 * list costs next to nothing, a round reads a part of it. */
	SMALL_ROUND = 16,
	SMALL_ROUND_STRIDE_MAX = 8,
};

void task_accounts_settle(struct task_accounts *tasks, struct ledger *ledger)
{
	for (size_t i = 0; i < tasks->accounts.count; i++)
		wall_clock.settle(ledger, &tasks->accounts.items[i]);
}

void task_accounts_deinit(struct task_accounts *tasks)
{
	for (size_t i = 0; i < tasks->accounts.count; i++)
		account_deinit(&tasks->accounts.items[i]);
	free(tasks->accounts.items);
}

void task_accounts_end_profile(struct task_accounts *tasks)
{
	tasks->is_void = true;
}

void task_totals_write(const struct task_totals *totals, double seconds, FILE *out)
{
	if (!totals->captured && !totals->missed)
		return;
	fprintf(out, "%" PRId64 " stacks of tasks, read in %.1f rounds a second", totals->captured,
		(double)totals->rounds / seconds);
	if (totals->widest_stride > 1)
		fprintf(out, "; each stands for up to %" PRId64 " tasks", totals->widest_stride);
	if (totals->missed)
		fprintf(out, "; %" PRId64 " more did not hold still", totals->missed);
	fputc('\n', out);
}

void task_sampler_init(struct task_sampler *sampler, struct capturer *capturer,
		       struct ledger *ledger, struct recorder *recorder, bool with_suspended)
{
	int64_t now = clock_now();

	*sampler = (struct task_sampler){ capturer, ledger, recorder,
					  with_suspended ? TASKS_WAITING : TASKS_PARKED,
					  .dice = (uint64_t)now };
	pace_init(&sampler->pace, ledger->period_ns, SHARE_OF_A_CORE, now);
}

void task_sampler_begin_tick(struct task_sampler *sampler)
{
	sampler->is_due = sampler->ledger->now >= sampler->pace.next_tick;
	sampler->has_listed = false;
	sampler->cost_ns = 0;
}

struct round {
	struct task_listing listing;
	struct task_sampler *sampler;
	struct task_accounts *tasks;
	struct target *target;
	size_t expected;
};

/* The chance of 1 in `stride` is fixed before the task is looked at, so its weight is fair. */
static bool is_chosen(struct task_sampler *sampler, size_t stride)
{
	sampler->dice++;
	return hash_word(hash_word(0, sampler->dice), 0) % stride == 0;
}

static size_t choose_stride(const struct round *round)
{
	size_t stride = howmany(MAX(round->expected, round->tasks->listed), READ_IN_FULL);
	size_t small = MIN(howmany(round->expected, SMALL_ROUND), SMALL_ROUND_STRIDE_MAX);

	return round->listing.is_cheap ? MAX(stride, small) : stride;
}

static void visit(struct task_listing *listing, const struct vm_task *task)
{
	struct round *round = CONTAINER_OF(listing, struct round, listing);
	struct task_sampler *sampler = round->sampler;
	struct task_accounts *tasks = round->tasks;

	tasks->listed++;

	size_t stride = choose_stride(round);
	bool is_read = is_chosen(sampler, stride);
	if (!is_read) {
		tasks->is_current = false;
		return;
	}

	enum task_outcome outcome = tasks_capture(sampler->capturer, round->target, task);
	if (outcome == TASK_MISSED)
		sampler->totals.missed++;
	if (outcome != TASK_CAPTURED)
		return;

	struct sample_origin origin = { round->target, .task = task->address,
					.name = tasks_kind_name(task->kind) };
	struct recorded recorded = { 0 };
	struct account *account = VEC_PUSH(tasks->accounts);
	account->others = (int64_t)stride - 1;
	wall_clock_open(sampler->ledger, account);
	recorder_prepare(sampler->recorder, &origin, &sampler->capturer->stack, &recorded);
	wall_clock.add_sample(sampler->ledger, account, &recorded.sample);
	recorded_deinit(&recorded);
	sampler->totals.captured++;
	sampler->totals.widest_stride = MAX(sampler->totals.widest_stride, (int64_t)stride);
}

void task_sampler_sample(struct task_sampler *sampler, struct task_accounts *tasks,
			 struct target *target)
{
	struct round round = {
		{ sampler->scope, .visit = visit }, sampler, tasks, target, tasks->listed
	};

	if (!tasks->is_void && (tasks->is_current || !sampler->is_due))
		return;

	int64_t start = clock_read(CLOCK_THREAD_CPUTIME_ID);
	task_accounts_settle(tasks, sampler->ledger);
	task_accounts_deinit(tasks);
	*tasks = (struct task_accounts){ .is_current = true };

	struct err err;
	if (!tasks_list(target, &round.listing, &err))
		tasks->is_current = false;
	sampler->has_listed = true;
	sampler->cost_ns += clock_read(CLOCK_THREAD_CPUTIME_ID) - start;
}

void task_sampler_end_tick(struct task_sampler *sampler)
{
	if (sampler->has_listed)
		sampler->totals.rounds++;
	if (sampler->is_due || sampler->has_listed)
		pace_advance(&sampler->pace, clock_now(), sampler->cost_ns);
}
