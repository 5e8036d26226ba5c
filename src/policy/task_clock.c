#include "src/policy/task_clock.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/hash.h"

#define SHARE_OF_A_CORE 0.025

/* What a process that was idle has saved up, so that its next change is seen at once. */
#define BURST_NS (200 * NS_PER_MS)

/* Searches of a whole Lua heap leave the rest of the budget to the rounds between them. */
#define SHARE_FOR_SEARCHES (SHARE_OF_A_CORE / 2)

/* At a low rate, signals and keys would wait for a slice. */
#define SLICE_MAX_NS (50 * NS_PER_MS)

enum {
	/* Of more tasks, about this many are chosen by chance.  Requests move in convoys, so many
	 * small rounds tell more than a few full ones. */
	READ_IN_FULL = 64,
};

struct task_subset task_subset_begin(size_t expected, uint64_t seed)
{
	return (struct task_subset){ .dice = hash_word(0, seed), .expected = expected };
}

/* The chance of 1 in `stride` is fixed before the task is looked at, so its weight is fair. */
int64_t task_subset_choose(struct task_subset *subset)
{
	subset->listed++;

	size_t stride = howmany(MAX(subset->expected, subset->listed), READ_IN_FULL);
	if (hash_word(hash_word(subset->dice, subset->listed), 0) % stride)
		return 0;
	subset->chosen_weight += (int64_t)stride;
	return (int64_t)stride;
}

int64_t task_subset_time(const struct task_subset *subset, int64_t ns, int64_t weight)
{
	int64_t all_ns = ns * (int64_t)subset->listed, all_weight = MAX(subset->chosen_weight, 1);

	/* In two parts, since the product could overflow. */
	return all_ns / all_weight * weight + all_ns % all_weight * weight / all_weight;
}

struct budget task_budget(void)
{
	return (struct budget){ .share = SHARE_OF_A_CORE, .burst_ns = BURST_NS };
}

/* From half to one and a half times its cost, so that rounds fall into step with no rhythm. */
void task_budget_spend(struct budget *budget, const struct task_round *round, int64_t now)
{
	uint64_t random = hash_word(hash_word(round->subset.dice, 0), 0);

	budget_spend(budget, now,
		     round->cost_ns / 2 + (int64_t)(random % (uint64_t)(round->cost_ns + 1)));
}

/* The other half is for the step that it is in, and for a target on the same CPU. */
int64_t task_slice_end(int64_t now, int64_t next_tick)
{
	return now + MIN((next_tick - now) / 2, SLICE_MAX_NS);
}

struct task_clock task_clock_open(int64_t now)
{
	return (struct task_clock){
		.paid_until = now, .last_run_at = now, .tried_at = -1, .is_owed_round = !now
	};
}

static bool has_moved(const struct task_clock *clock)
{
	return !clock->has_round || clock->last_run_at > clock->began_at;
}

void task_clock_tick(struct task_clock *clock, int64_t now, bool has_run)
{
	if (has_run)
		clock->last_run_at = now;
	if (!has_moved(clock) && !clock->is_partial)
		clock->true_until = now;
}

bool task_clock_wants_search(const struct task_clock *clock, int64_t now)
{
	return !clock->has_round || now >= clock->next_search_at;
}

bool task_clock_is_due(const struct task_clock *clock, const struct budget *budget, int64_t now)
{
	/* Or a short recording of a large cluster would have the tasks of only a few workers. */
	if (clock->is_owed_round)
		return true;
	if (!budget_allows(budget, now) || clock->tried_at == now)
		return false;
	if (has_moved(clock))
		return true;
	return clock->is_partial ? task_clock_wants_search(clock, now) : clock->is_subset;
}

struct task_round task_clock_begin_round(struct task_clock *clock, int64_t now, uint64_t seed)
{
	clock->is_owed_round = false;
	clock->tried_at = now;
	return (struct task_round){ now, .subset = task_subset_begin(clock->listed, seed) };
}

void task_clock_fail_round(struct task_clock *clock)
{
	clock->listed = 0;
}

struct task_span task_clock_settle(struct task_clock *clock, int64_t until)
{
	struct task_span span = { clock->paid_until, MAX(until - clock->paid_until, 0) };

	clock->paid_until += span.ns;
	return span;
}

/* The tasks changed at some time between the two rounds, so each gets half of that.  To give it all
 * to either would favour the states that are followed by a long rest, as the costly ones are. */
struct task_span task_clock_end_round(struct task_clock *clock, const struct task_round *round,
				      int64_t now)
{
	bool was_still = clock->last_run_at <= round->began_at;
	int64_t middle = (round->began_at + now) / 2;
	int64_t true_from = was_still ? clock->last_run_at : middle;
	int64_t change = (clock->true_until + MAX(true_from, clock->true_until)) / 2;
	struct task_span owed = task_clock_settle(clock, clock->has_round ? change : 0);

	clock->has_round = true;
	clock->began_at = round->began_at;
	clock->true_until = was_still ? now : middle;
	clock->is_partial = round->is_partial;
	clock->is_subset =
		round->subset.listed > READ_IN_FULL || round->subset.expected > READ_IN_FULL;
	clock->listed = round->subset.listed;
	if (!round->is_partial)
		clock->next_search_at =
			now + (int64_t)((double)round->cost_ns / SHARE_FOR_SEARCHES);
	return owed;
}
