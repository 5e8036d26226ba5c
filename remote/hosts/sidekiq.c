/* sidekiq.c - the class of the job that a Sidekiq thread is running. */
#include "remote/hosts/framework.h"
#include "remote/ruby/locals.h"

/* Its first argument describes the job.  All middleware runs within it. */
static const char *const landmarks[LANDMARKS_MAX] = { "Sidekiq::Processor#dispatch" };

static enum naming label(struct host *host, const struct walk *walk, struct stack *stack)
{
	struct ruby_vm *vm = ruby_vm_of(host->vm);
	const struct script_frame *frames[LANDMARKS_MAX];

	framework_find(host, landmarks, walk, stack, frames);
	if (!frames[0])
		return NAMING_DONE;

	/* For Active Job, "class" is the adapter's, and the job's own is "wrapped". */
	uint64_t job = ruby_locals_first_argument(vm, walk, frames[0]);
	bool is_wrapped = framework_label_by_key(vm, job, "wrapped", &stack->labels);
	if (!is_wrapped)
		framework_label_by_key(vm, job, "class", &stack->labels);
	return framework_conclude(host, walk);
}

const struct host_kind sidekiq_host = {
	.name = "Sidekiq",
	.runtime = &ruby_runtime,
	.size = sizeof(struct framework),
	.detach = framework_detach,
	.label = label,
};
