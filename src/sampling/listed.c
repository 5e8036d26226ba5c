/* listed.c - one look at the requests that a host lists.
 *
 * nginx has a list of requests.  Tarantool lists only its fibers, whose stacks say which request
 * each works for.  A fiber is walked again only if it has run since. */
#include "base/clock.h"
#include "src/sampling/follower.h"

/* No clock is set off by more, and no sum with less can overflow. */
#define START_MAX_NS (INT64_C(1) << 62)

struct look {
	struct request_listing requests;
	struct task_listing tasks;
	struct tree_process *process;
	struct capturer *capturer;

	VEC(struct sighting) sightings;
	struct strpool endpoints;
	struct table found; /* of struct task_request */
};

int64_t listed_start(const struct process_lane *process, const struct request_mark *mark)
{
	if (mark->start_ns <= 0 || mark->start_ns >= START_MAX_NS)
		return 0;
	if (mark->start_is_unix)
		return mark->start_ns - (clock_read(CLOCK_REALTIME) - clock_now());
	return mark->start_ns - process->clock_offset_ns;
}

static void add_request(struct request_listing *listing, const struct request_mark *mark,
			const char *endpoint)
{
	struct look *look = CONTAINER_OF(listing, struct look, requests);
	const struct sighting sighting = { mark->key, listed_start(&look->process->requests, mark),
					   strpool_intern(&look->endpoints, endpoint) };

	*VEC_PUSH(look->sightings) = sighting;
}

/* It leaves `found` alone if the task has moved meanwhile, which would seem to end its request. */
static void walk_task(struct look *look, const struct vm_task *task, uint64_t version,
		      struct task_request *found)
{
	const struct stack *stack = &look->capturer->stack;
	enum task_outcome outcome = tasks_capture(look->capturer, &look->process->target, task);
	uint64_t key = outcome == TASK_CAPTURED ? stack->request.key : 0;

	if (outcome == TASK_MISSED ||
	    (!key && task->host->kind->task_version(task->host, task->address) != version))
		return;
	found->key = key;
	found->version = version;
	memcpy(found->endpoint, stack->labels.values[LABEL_ENDPOINT], LABEL_VALUE_SIZE);
}

static void add_task(struct task_listing *listing, const struct vm_task *task)
{
	struct look *look = CONTAINER_OF(listing, struct look, tasks);
	const struct process_lane *own = &look->process->requests;
	uint32_t id = table_find(&own->tasks, &task->address);
	struct task_request found = { .task = task->address };
	uint64_t version = task->host->kind->task_version(task->host, task->address);

	if (id)
		found = *(struct task_request *)table_at(&own->tasks, id);
	/* One that runs has no stack of its own to be read.  Unless the thread's sample has caught
	 * it, it is taken to work for what it did. */
	if (!version && own->running.task == task->address)
		found = own->running;
	else if (version && version != found.version)
		walk_task(look, task, version, &found);
	table_intern(&look->found, &found);
	if (found.key)
		add_request(&look->requests, &(struct request_mark){ .key = found.key },
			    found.endpoint);
}

/* The caller may still need the stack of the thread's sample, which a walk would overwrite. */
static void list_by_tasks(struct look *look, struct host *host)
{
	struct process_lane *own = &look->process->requests;
	struct stack sampled = look->capturer->stack;
	int64_t held_ns = look->capturer->held_ns;

	look->capturer->stack = (struct stack){ 0 };
	host->kind->list_tasks(host, &look->tasks);
	stack_deinit(&look->capturer->stack);
	look->capturer->stack = sampled;
	look->capturer->held_ns = held_ns;
	table_deinit(&own->tasks);
	own->tasks = look->found;
	own->running.task = 0;
}

void listed_look(struct tree_process *process, struct host *host, struct capturer *capturer)
{
	struct process_lane *own = &process->requests;
	int64_t now = clock_now();
	struct look look = {
		{ add_request },
		{ TASKS_WAITING, .visit = add_task },
		process,
		capturer,
		.found = TABLE_OF(struct task_request, version),
	};
	bool is_listed = true;

	if (host->kind->list_requests)
		is_listed = host->kind->list_requests(host, &look.requests);
	else
		list_by_tasks(&look, host);
	if (is_listed)
		tracker_look(own->tracker, &own->lane, now, look.sightings.items,
			     look.sightings.count);
	free(look.sightings.items);
	strpool_deinit(&look.endpoints);
}
