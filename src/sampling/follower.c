#include "src/sampling/follower.h"

#include <inttypes.h>

#include "base/clock.h"

/* Listing the requests of all processes may take this much of a core.  Beyond it, the gaps grow. */
#define LISTING_SHARE 0.1

static struct follower *follower_of(struct hook *hook)
{
	return CONTAINER_OF(hook, struct follower, hook);
}

/* What lspy meets after its first tick was not there at the tick before. */
static int64_t time_before_birth(const struct follower *follower)
{
	const struct ledger *ledger = follower->ledger;

	return ledger->ticks ? ledger->now - ledger->interval_ns : 0;
}

static struct process_lane *lane_of_process(struct follower *follower, struct tree_process *process)
{
	struct process_lane *own = &process->requests;

	if (!own->tracker) {
		own->tracker = &follower->tracker;
		own->clock_offset_ns = proc_monotonic_lead(process->target.pid);
		own->tasks = TABLE_OF(struct task_request, version);
		own->has_run = true;
	}
	return own;
}

void process_lane_deinit(struct process_lane *process)
{
	tracker_close_lane(process->tracker, &process->lane, clock_now());
	table_deinit(&process->tasks);
}

void thread_lane_deinit(struct thread_lane *thread)
{
	tracker_close_lane(thread->tracker, &thread->lane, clock_now());
}

static struct host *host_that_lists(const struct target *target)
{
	for (size_t i = 0; i < target->vms.count; i++) {
		for (size_t k = 0; k < target->vms.items[i]->hosts.count; k++) {
			struct host *host = target->vms.items[i]->hosts.items[k];

			if (host->kind->list_requests || host->kind->task_version)
				return host;
		}
	}
	return NULL;
}

/* At most once in a tick. */
static void look_at_list(struct follower *follower, struct tree_process *process)
{
	struct process_lane *own = lane_of_process(follower, process);
	struct host *host = host_that_lists(&process->target);
	const struct tree_thread *loop = tree_find_thread(process, process->target.pid);
	int64_t now = follower->ledger->now;

	own->has_run |= process->has_run;
	if (!host || !loop || loop->gone || own->considered_at == now)
		return;
	own->considered_at = now;
	if (!own->has_run) {
		if (loop->policy.last.now_ns == now)
			tracker_look_again(own->tracker, &own->lane, now);
		return;
	}
	if (now < own->next_listing_at)
		return;

	int64_t start = clock_read(CLOCK_THREAD_CPUTIME_ID);
	listed_look(process, host, follower->capturer);

	double cost_ns = (double)(clock_read(CLOCK_THREAD_CPUTIME_ID) - start);
	double sharers = (double)follower->tree->processes.count;
	own->next_listing_at = now + (int64_t)(cost_ns * sharers / LISTING_SHARE);
	own->has_run = false;
}

static void look_at_thread(struct follower *follower, struct tree_process *process,
			   const struct sample_origin *origin, struct stack *stack)
{
	struct thread_lane *own = &tree_find_thread(process, origin->tid)->requests;
	const struct request_mark *mark = &stack->request;
	bool is_in_request = mark->key && !mark->is_listed;
	struct sighting sighting = { mark->key, listed_start(&process->requests, mark),
				     labels_get(&stack->labels, LABEL_ENDPOINT) };

	if (!own->tracker) {
		own->tracker = &follower->tracker;
		own->lane.looked_at = time_before_birth(follower);
	}
	/* A stack that lacks its root would seem to have left its request. */
	own->is_blind = !mark->key && stack->status != WALK_OK;
	if (own->is_blind)
		return;
	tracker_name(&own->lane, stack->last_request.key, stack->last_request.endpoint);
	tracker_look(own->tracker, &own->lane, origin->began_at, &sighting, is_in_request);
	if (is_in_request)
		stack->ticket = tracker_ticket(own->tracker, &own->lane, mark->key);
}

static void add_task(struct hook *hook, struct tree_process *process, struct stack *stack)
{
	if (stack->request.is_listed)
		stack->ticket = tracker_ticket(&follower_of(hook)->tracker, &process->requests.lane,
					       stack->request.key);
}

static void add_sample(struct hook *hook, struct tree_process *process,
		       const struct sample_origin *origin, struct capturer *capturer)
{
	struct follower *follower = follower_of(hook);
	struct process_lane *own = lane_of_process(follower, process);
	struct stack *stack = &capturer->stack;

	look_at_thread(follower, process, origin, stack);
	if (origin->tid == process->target.pid) {
		own->running =
			(struct task_request){ stack->request.task, .key = stack->request.key };
		memcpy(own->running.endpoint, stack->labels.values[LABEL_ENDPOINT],
		       LABEL_VALUE_SIZE);
	}
	/* The request may be new, and only a look at the list opens it. */
	if (stack->request.is_listed) {
		look_at_list(follower, process);
		add_task(hook, process, stack);
	}
}

static void end_tick(struct hook *hook, struct tree_process *process)
{
	struct follower *follower = follower_of(hook);
	int64_t now = follower->ledger->now;

	for (size_t i = 0; i < process->threads.count; i++) {
		struct tree_thread *thread = process->threads.items[i];
		struct thread_lane *own = &thread->requests;

		if (own->tracker && !own->is_blind && tree_thread_has_stayed(thread, now))
			tracker_look_again(own->tracker, &own->lane, now);
	}
	look_at_list(follower, process);
}

static void describe(const struct hook *hook, FILE *out)
{
	int64_t ended = CONTAINER_OF(hook, struct follower, hook)->tracker.ended;

	if (ended)
		fprintf(out, "%" PRId64 " request%s seen to end\n", ended, ended == 1 ? "" : "s");
	else
		fputs("no request was seen to end; --requests knows Rack, Sidekiq, Active Job, "
		      "nginx "
		      "with Lua, Redis's scripts and Tarantool's calls\n",
		      out);
}

void follower_init(struct follower *follower, struct recorder *recorder, const struct tree *tree,
		   const struct ledger *ledger, struct capturer *capturer)
{
	*follower = (struct follower){
		{ .after = add_sample,
		  .after_task = add_task,
		  .end_tick = end_tick,
		  .describe = describe },
		.tree = tree,
		.ledger = ledger,
		.capturer = capturer,
	};
	tracker_init(&follower->tracker, recorder);
}
