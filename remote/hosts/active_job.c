/* active_job.c - the class of the Active Job that is being performed, under any queue. */
#include "remote/hosts/framework.h"
#include "remote/hosts/request.h"
#include "remote/ruby/locals.h"

enum landmark {
	EXECUTE, /* A queue calls it, with a hash that describes the job. */
	PERFORM, /* Its receiver is the job. */
};

static const char *const landmarks[LANDMARKS_MAX] = {
	[EXECUTE] = "ActiveJob::Execution::ClassMethods#execute",
	[PERFORM] = "ActiveJob::Execution#perform_now",
};

static enum naming label(struct host *host, const struct walk *walk, struct stack *stack)
{
	struct ruby_vm *vm = ruby_vm_of(host->vm);
	const struct script_frame *frames[LANDMARKS_MAX];
	struct ruby_text class;

	/* A job that a request performs at once is part of that request. */
	if (labels_get(&stack->labels, LABEL_ENDPOINT))
		return NAMING_DONE;
	framework_find(host, landmarks, walk, stack, frames);
	if (frames[EXECUTE])
		framework_label_by_key(vm, ruby_locals_first_argument(vm, walk, frames[EXECUTE]),
				       "job_class", &stack->labels);
	else if (!frames[PERFORM])
		return NAMING_DONE;
	else if (ruby_value_class_name(vm, ruby_locals_self(vm, walk, frames[PERFORM]), &class))
		request_set_endpoint(&stack->labels, class.bytes, class.size);
	return framework_conclude(host, walk);
}

const struct host_kind active_job_host = {
	.name = "Active Job",
	.runtime = &ruby_runtime,
	.size = sizeof(struct framework),
	.detach = framework_detach,
	.label = label,
};
