/* jobs.c - the class of the job that is being performed: by Sidekiq, or by Active Job under any
 * queue. */
#include "remote/hosts/framework.h"
#include "remote/hosts/request.h"
#include "remote/ruby/locals.h"

enum landmark {
	DISPATCH, /* Its first argument describes the job.  All middleware runs within it. */
	EXECUTE,  /* A queue calls it, with a hash that describes the job. */
	PERFORM,  /* Its receiver is the job. */
};

static const char *const landmarks[LANDMARKS_MAX] = {
	[DISPATCH] = "Sidekiq::Processor#dispatch",
	[EXECUTE] = "ActiveJob::Execution::ClassMethods#execute",
	[PERFORM] = "ActiveJob::Execution#perform_now",
};

/* Sets the endpoint to the string or symbol under `key`.  False if there is none. */
static bool label_by_key(struct ruby_vm *vm, uint64_t hash, const char *key, struct labels *labels)
{
	struct ruby_text text;

	if (!ruby_value_text(vm, ruby_value_at(vm, hash, key), &text))
		return false;
	request_set_endpoint(labels, text.bytes, text.size);
	return true;
}

static enum naming label_sidekiq(struct host *host, const struct walk *walk, struct stack *stack)
{
	struct ruby_vm *vm = ruby_vm_of(host->vm);
	const struct script_frame *frames[LANDMARKS_MAX];

	framework_find(host, landmarks, walk, stack, frames);
	if (!frames[DISPATCH])
		return NAMING_DONE;

	/* For Active Job, "class" is the adapter's, and the job's own is "wrapped". */
	uint64_t job = ruby_locals_first_argument(vm, walk, frames[DISPATCH]);
	bool is_wrapped = label_by_key(vm, job, "wrapped", &stack->labels);
	if (!is_wrapped)
		label_by_key(vm, job, "class", &stack->labels);
	return framework_conclude(host, walk);
}

static enum naming label_active_job(struct host *host, const struct walk *walk, struct stack *stack)
{
	struct ruby_vm *vm = ruby_vm_of(host->vm);
	const struct script_frame *frames[LANDMARKS_MAX];
	struct ruby_text class;

	/* A job that a request performs at once is part of that request. */
	if (labels_get(&stack->labels, LABEL_ENDPOINT))
		return NAMING_DONE;
	framework_find(host, landmarks, walk, stack, frames);
	if (frames[EXECUTE])
		label_by_key(vm, ruby_locals_first_argument(vm, walk, frames[EXECUTE]), "job_class",
			     &stack->labels);
	else if (!frames[PERFORM])
		return NAMING_DONE;
	else if (ruby_value_class_name(vm, ruby_locals_self(vm, walk, frames[PERFORM]), &class))
		request_set_endpoint(&stack->labels, class.bytes, class.size);
	return framework_conclude(host, walk);
}

const struct host_kind sidekiq_host = FRAMEWORK_HOST("Sidekiq", label_sidekiq);

const struct host_kind active_job_host = FRAMEWORK_HOST("Active Job", label_active_job);
