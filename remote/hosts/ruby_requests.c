/* ruby_requests.c - which request or job a Ruby thread works for, and when that began.
 *
 * A request is the hash that describes it, in the outermost frame that has that.  Its start is a
 * local of a logging middleware, where there is one.  All of this is in the sample's copy. */
#include <string.h>

#include "base/clock.h"
#include "remote/hosts/rack.h"
#include "remote/ruby/locals.h"

enum landmark {
	RUNTIME,
	COMMON_LOGGER,
	JOB_LOGGER,
	CLOCKED, /* Those before it have a start. */
	SIDEKIQ = CLOCKED,
	EXECUTE,
	PERFORM,
};

static const char *const landmarks[LANDMARKS_MAX] = {
	[RUNTIME] = "Rack::Runtime#call",
	[COMMON_LOGGER] = "Rack::CommonLogger#call",
	[JOB_LOGGER] = "Sidekiq::JobLogger#call",
	[SIDEKIQ] = "Sidekiq::Processor#dispatch",
	[EXECUTE] = "ActiveJob::Execution::ClassMethods#execute",
	[PERFORM] = "ActiveJob::Execution#perform_now",
};

/* Each is a Float, in seconds of the monotonic clock. */
static const char *const start_names[CLOCKED] = {
	[RUNTIME] = "start_time",
	[COMMON_LOGGER] = "began_at",
	[JOB_LOGGER] = "start",
};

/* Under this scheduler a request leaves its thread whenever it waits, and would count many times.
 */
#define FIBER_SCHEDULER "Async::Task#"

#define START_MAX_SECONDS 4e9

enum {
	THREADS_MAX = 4096,
	CLOCKS_MAX = 64,
};

/* What a thread's last sample has shown.  `key` is 0 if it was in no request. */
struct last_request {
	uint64_t key, subject, gc_epoch;
	int64_t start_ns;
	bool is_rack, has_endpoint;
};

struct ruby_requests {
	struct framework framework;
	struct cache threads; /* by id */
	struct cache clocks;  /* the number of the local, by the function that has it */
};

static struct ruby_requests *requests_of(struct host *host)
{
	return CONTAINER_OF(host, struct ruby_requests, framework.host);
}

static enum extract_result attach(struct host *host, struct err *err)
{
	(void)err;
	requests_of(host)->threads = CACHE_OF(struct last_request, THREADS_MAX, NULL);
	requests_of(host)->clocks = CACHE_OF(int, CLOCKS_MAX, NULL);
	return EXTRACT_DONE;
}

static void detach(struct host *host)
{
	cache_clear(&requests_of(host)->threads);
	cache_clear(&requests_of(host)->clocks);
	framework_detach(host);
}

static int64_t read_start(struct host *host, const struct walk *walk, const struct stack *stack,
			  const struct script_frame *frame, const char *name)
{
	struct ruby_vm *vm = ruby_vm_of(host->vm);
	struct cache *clocks = &requests_of(host)->clocks;
	uint64_t function = (uintptr_t)stack->script.items[frame - walk->script.items].function;
	const int *known = cache_get(clocks, function);
	int index = known ? *known : ruby_locals_index(vm, frame, name);
	struct value_text value = { 0 };

	if (index < 0)
		return 0;
	if (!known)
		*(int *)cache_put(clocks, function) = index;
	if (!ruby_value_show(vm, ruby_locals_at(vm, walk, frame, (uint32_t)index), &value))
		return 0;

	double seconds = strtod(value.text, NULL);
	return seconds > 0 && seconds < START_MAX_SECONDS ? (int64_t)(seconds * NS_PER_SECOND) : 0;
}

/* The outermost clock has the earliest start. */
static int64_t find_start(struct host *host, const struct walk *walk, const struct stack *stack,
			  const struct script_frame *const frames[LANDMARKS_MAX])
{
	size_t outermost = 0;

	for (size_t i = 1; i < CLOCKED; i++)
		if (frames[i] && (!frames[outermost] || frames[i] > frames[outermost]))
			outermost = i;
	if (!frames[outermost])
		return 0;
	return read_start(host, walk, stack, frames[outermost], start_names[outermost]);
}

static bool is_rack_env(struct ruby_vm *vm, const struct last_request *last, uint64_t env)
{
	return (last->is_rack && env == last->subject) || ruby_value_at(vm, env, "REQUEST_METHOD");
}

static uint64_t find_env(struct host *host, const struct walk *walk, const struct stack *stack,
			 const struct last_request *last)
{
	struct ruby_vm *vm = ruby_vm_of(host->vm);

	for (size_t run = walk->runs.count; run--;) {
		const struct script_run *frames = &walk->runs.items[run];

		for (size_t i = frames->count; frames->vm == host->vm && i--;) {
			const struct function *function =
				stack->script.items[frames->first + i].function;

			if (function && strstr(function->name, FIBER_SCHEDULER))
				return 0;

			uint64_t env = rack_env_of_frame(vm, walk, stack, frames->first + i);
			if (env && is_rack_env(vm, last, env))
				return env;
		}
	}
	return 0;
}

/* A job that a request performs at once is part of that request. */
static struct last_request find_request(struct host *host, const struct walk *walk,
					const struct stack *stack, const struct last_request *last)
{
	struct ruby_vm *vm = ruby_vm_of(host->vm);
	struct last_request found = { .gc_epoch = vm->notes.gc.epoch,
				      .has_endpoint = labels_get(&stack->labels, LABEL_ENDPOINT) };
	const struct script_frame *frames[LANDMARKS_MAX];

	framework_find(host, landmarks, walk, stack, frames);
	if (frames[SIDEKIQ]) {
		found.subject = ruby_locals_first_argument(vm, walk, frames[SIDEKIQ]);
	} else {
		found.subject = find_env(host, walk, stack, last);
		found.is_rack = found.subject;
	}
	if (!found.subject && frames[EXECUTE])
		found.subject = ruby_locals_first_argument(vm, walk, frames[EXECUTE]);
	else if (!found.subject && frames[PERFORM])
		found.subject = ruby_locals_self(vm, walk, frames[PERFORM]);
	if (found.subject)
		found.start_ns = find_start(host, walk, stack, frames);
	return found;
}

/* An address soon recurs, though hardly in a thread's next request, and a compaction changes it.
 * So a start counts for more. */
static bool is_same(const struct last_request *last, const struct last_request *found)
{
	if (!last->key || !found->subject)
		return false;
	if (last->start_ns && found->start_ns)
		return last->start_ns == found->start_ns;
	return last->subject == found->subject;
}

/* Middleware may take far longer than the action, so that no sample shows the controller.  The env
 * still names it afterwards, unless the collector has moved on. */
static void name_last_request(struct ruby_vm *vm, const struct last_request *last,
			      struct stack *stack)
{
	struct labels labels = { 0 };

	if (!last->key || !last->is_rack || last->has_endpoint ||
	    last->gc_epoch != vm->notes.gc.epoch || !rails_label_by_env(vm, last->subject, &labels))
		return;
	stack->last_request.key = last->key;
	memcpy(stack->last_request.endpoint, labels.values[LABEL_ENDPOINT], LABEL_VALUE_SIZE);
}

static enum naming label(struct host *host, const struct walk *walk, struct stack *stack)
{
	bool wants_mark = walk->in.requests.follows || walk->in.requests.details;

	if (!wants_mark || walk->in.task)
		return NAMING_DONE;

	struct last_request *last =
		cache_get_or_put(&requests_of(host)->threads, (uint32_t)walk->in.tid);
	struct last_request found = find_request(host, walk, stack, last);
	if (is_same(last, &found)) {
		found.key = last->key;
		found.start_ns = found.start_ns ? found.start_ns : last->start_ns;
		found.has_endpoint |= last->has_endpoint;
	} else {
		name_last_request(ruby_vm_of(host->vm), last, stack);
		found.key = found.subject ? hash_word(found.subject, walk->in.serial) | 1 : 0;
	}
	if ((found.key || stack->last_request.key) &&
	    framework_conclude(host, walk) == NAMING_STALE)
		return NAMING_STALE;
	/* A stack that lacks its root says nothing. */
	if (found.key || (walk->script_status == WALK_OK && walk->native_status == WALK_OK))
		*last = found;
	stack->request = (struct request_mark){ found.key, .start_ns = found.start_ns };
	return NAMING_DONE;
}

const struct host_kind ruby_requests_host = {
	.name = "Ruby's requests",
	.runtime = &ruby_runtime,
	.size = sizeof(struct ruby_requests),
	.attach = attach,
	.detach = detach,
	.label = label,
};
