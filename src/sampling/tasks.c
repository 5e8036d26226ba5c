#include "src/sampling/tasks.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/interrupt.h"
#include "remote/target/bulk_read.h"
#include "src/sampling/hook.h"

/* Less of the time than this is not worth a line. */
#define NOTABLE_SHARE 0.01

static void clear_stacks(struct task_stacks *stacks)
{
	for (size_t i = 0; i < stacks->all.count; i++)
		stack_deinit(&stacks->all.items[i].stack);
	free(stacks->all.items);
	*stacks = (struct task_stacks){ 0 };
}

/* A stack counts as one sample, however much time it stands for. */
static void pay(struct process_tasks *tasks, struct task_span span)
{
	struct task_sampler *sampler = tasks->sampler;
	struct task_stacks *stacks = &tasks->stacks;
	struct ledger *ledger = sampler->ledger;
	struct recorded recorded = { 0 };
	int64_t weight = 0, paid_ns = 0;

	if (!span.ns)
		return;
	for (size_t i = 0; i < stacks->all.count; i++) {
		const struct task_stack *kept = &stacks->all.items[i];
		struct sample_origin origin = { tasks->target, .task = kept->task.address,
						.name = tasks_kind_name(kept->task.kind) };

		weight += kept->weight;
		recorder_prepare(sampler->recorder, &origin, &kept->stack, &recorded);

		struct charge charge = { recorded.sample,
					 ledger->now - (ledger->watched_ns - span.start),
					 stacks->counted_in != ledger->profile,
					 task_subset_time(&stacks->subset, span.ns, weight) -
						 paid_ns };
		ledger->emit(ledger, &charge);
		paid_ns += charge.ns;
	}
	stacks->counted_in = ledger->profile;
	sampler->totals.watched_ns += span.ns;
	recorded_deinit(&recorded);
}

void process_tasks_settle(struct process_tasks *tasks)
{
	if (!tasks->sampler)
		return;

	struct task_span span =
		task_clock_settle(&tasks->clock, tasks->sampler->ledger->watched_ns);
	if (!tasks->clock.has_round)
		tasks->sampler->totals.unread_ns += span.ns;
	pay(tasks, span);
}

static void pause_round(struct task_listing *listing)
{
	struct task_sampler *sampler = CONTAINER_OF(listing, struct task_sampler, listing);

	if (sampler->is_cancelled || clock_now() < sampler->slice_end)
		return;

	struct bulk_read *bulk = bulk_read_suspend(&sampler->reading->target->space);
	sampler->is_paused = true;
	job_yield(&sampler->job);
	sampler->is_paused = false;
	if (sampler->is_cancelled)
		bulk->cut = BULK_TARGET_GONE;
	bulk_read_resume(bulk);
}

static void read_task(struct task_sampler *sampler, const struct vm_task *task, int64_t weight)
{
	enum task_outcome outcome =
		tasks_capture(sampler->capturer, sampler->reading->target, task);
	struct stack *read = &sampler->capturer->stack;

	sampler->totals.missed += outcome == TASK_MISSED;
	if (outcome != TASK_CAPTURED)
		return;
	if (sampler->hook && sampler->hook->after_task)
		sampler->hook->after_task(
			sampler->hook, CONTAINER_OF(sampler->reading, struct tree_process, tasks),
			read);

	struct task_stack *kept = VEC_PUSH(sampler->stacks.all);
	*kept = (struct task_stack){
		*task,
		weight,
		{ .status = read->status, .labels = read->labels, .ticket = read->ticket }
	};
	for (size_t i = 0; i < read->frames.count; i++)
		*VEC_PUSH(kept->stack.frames) = read->frames.items[i];
	sampler->totals.captured++;
	sampler->totals.widest_weight = MAX(sampler->totals.widest_weight, weight);
}

static void visit(struct task_listing *listing, const struct vm_task *task)
{
	struct task_sampler *sampler = CONTAINER_OF(listing, struct task_sampler, listing);
	int64_t weight = sampler->is_cancelled ? 0 : task_subset_choose(&sampler->round.subset);

	if (weight)
		read_task(sampler, task, weight);
	task_listing_pause(listing);
}

static void run_round(struct job *job)
{
	struct task_sampler *sampler = CONTAINER_OF(job, struct task_sampler, job);
	struct target *target = sampler->reading->target;
	int64_t start = clock_read(CLOCK_THREAD_CPUTIME_ID);
	struct err err;
	bool is_whole = tasks_list(target, &sampler->listing, &err);

	sampler->round.cost_ns = clock_read(CLOCK_THREAD_CPUTIME_ID) - start;
	if (is_whole)
		return;
	sampler->is_cancelled = true;
	if (err.kind != ERR_NO_PROCESS && !interrupt_is_pending())
		notices_add(&target->catalog->notices, "%s", err.cause);
}

static void end_round(struct task_sampler *sampler)
{
	struct process_tasks *tasks = TAKE(sampler->reading);
	struct task_round *round = &sampler->round;
	int64_t now = sampler->ledger->watched_ns;
	/* By chance, or because a crowd has gone.  Its stacks would stand for nothing. */
	bool has_read_none = round->subset.listed && !round->subset.chosen_weight;

	task_budget_spend(&sampler->budget, round, now);
	round->is_partial = sampler->listing.is_partial;
	if (sampler->is_cancelled || has_read_none) {
		task_clock_fail_round(&tasks->clock);
		clear_stacks(&sampler->stacks);
		return;
	}
	pay(tasks, task_clock_end_round(&tasks->clock, round, now));
	clear_stacks(&tasks->stacks);
	tasks->stacks = sampler->stacks;
	tasks->stacks.subset = round->subset;
	sampler->stacks = (struct task_stacks){ 0 };
	sampler->totals.rounds++;
}

/* All its reads fail from here on, so it soon returns. */
static void cancel_round(struct process_tasks *tasks)
{
	struct task_sampler *sampler = tasks->sampler;

	if (!sampler || sampler->reading != tasks || !sampler->is_paused)
		return;
	sampler->is_cancelled = true;
	job_resume(&sampler->job);
	end_round(sampler);
}

/* Stacks point at modules, and a round that has paused stands in the middle of a VM's code. */
static void before_unload(struct target_observer *observer)
{
	struct process_tasks *tasks = CONTAINER_OF(observer, struct process_tasks, observer);

	cancel_round(tasks);
	if (tasks->clock.has_round)
		process_tasks_settle(tasks);
	tasks->clock.has_round = false;
	clear_stacks(&tasks->stacks);
}

void process_tasks_deinit(struct process_tasks *tasks)
{
	cancel_round(tasks);
	clear_stacks(&tasks->stacks);
	if (tasks->target)
		tasks->target->observer = NULL;
}

void task_sampler_init(struct task_sampler *sampler, struct capturer *capturer,
		       struct ledger *ledger, struct recorder *recorder, const struct tree *tree,
		       bool with_suspended)
{
	*sampler = (struct task_sampler){
		capturer,
		ledger,
		recorder,
		tree,
		.wants_suspended = with_suspended,
		.budget = task_budget(),
		.job.run = run_round,
		.listing.visit = visit,
	};
}

void task_sampler_watch(struct task_sampler *sampler, struct process_tasks *tasks,
			struct target *target, bool has_run)
{
	const struct ledger *ledger = sampler->ledger;

	if (!tasks->sampler) {
		*tasks = (struct process_tasks){ sampler,
						 target,
						 { before_unload },
						 .clock = task_clock_open(ledger->watched_ns) };
		target->observer = &tasks->observer;
	}
	task_clock_tick(&tasks->clock, ledger->watched_ns + ledger->interval_ns, has_run);
}

/* --requests takes the tasks that a host lists, but searches no heap for others. */
static void choose_scope(struct task_sampler *sampler, const struct target *target)
{
	bool with_suspended =
		sampler->wants_suspended ||
		(sampler->capturer->options.requests.follows && tasks_are_listed(target));

	sampler->listing.scope = with_suspended ? TASKS_WAITING : TASKS_PARKED;
	sampler->listing.pause = with_suspended ? pause_round : NULL;
}

/* The processes take turns.  False if none is due. */
static bool begin_round(struct task_sampler *sampler)
{
	size_t count = sampler->tree->processes.count;
	int64_t now = sampler->ledger->watched_ns;

	for (size_t tried = 0; tried < count; tried++) {
		struct process_tasks *tasks =
			&sampler->tree->processes.items[sampler->turn++ % count]->tasks;

		if (!tasks->sampler || !task_clock_is_due(&tasks->clock, &sampler->budget, now))
			continue;
		sampler->reading = tasks;
		sampler->is_cancelled = false;
		choose_scope(sampler, tasks->target);
		sampler->listing.may_be_partial = !task_clock_wants_search(&tasks->clock, now);
		sampler->round = task_clock_begin_round(&tasks->clock, now, (uint64_t)clock_now());
		return true;
	}
	return false;
}

void task_sampler_work(struct task_sampler *sampler, int64_t next_tick)
{
	sampler->slice_end = task_slice_end(clock_now(), next_tick);
	while (sampler->reading || begin_round(sampler)) {
		bool has_ended = true;

		/* Parked threads are on a short list, which is not worth a job. */
		if (sampler->listing.pause)
			has_ended = job_resume(&sampler->job);
		else
			run_round(&sampler->job);
		if (has_ended)
			end_round(sampler);
		if (clock_now() >= sampler->slice_end)
			return;
	}
}

void task_totals_write(const struct task_totals *totals, FILE *out)
{
	double watched_ns = (double)MAX(totals->watched_ns, 1);

	if (totals->captured || totals->missed) {
		fprintf(out, "%" PRId64 " stacks of tasks, read in %.1f rounds a second",
			totals->captured, (double)totals->rounds * NS_PER_SECOND / watched_ns);
		if (totals->widest_weight > 1)
			fprintf(out, "; each stands for up to %" PRId64 " tasks",
				totals->widest_weight);
		if (totals->missed)
			fprintf(out, "; %" PRId64 " more did not hold still", totals->missed);
		fputc('\n', out);
	}
	if ((double)totals->unread_ns > NOTABLE_SHARE * watched_ns)
		fprintf(out,
			"tasks are missing for %.0f%% of the processes' time, since no search for "
			"them ended in time; record for longer\n",
			100 * (double)totals->unread_ns / watched_ns);
}
