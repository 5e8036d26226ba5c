#include "remote/hosts/framework.h"

#include <string.h>

#include "remote/ruby/collector.h"

void framework_detach(struct host *host)
{
	struct framework *framework = CONTAINER_OF(host, struct framework, host);

	for (size_t i = 0; i < LANDMARKS_MAX; i++)
		free(framework->landmarks[i].items);
}

/* Each function's name is compared once.  From then on its address is enough. */
static void note_new_functions(struct framework *framework, const char *const names[LANDMARKS_MAX])
{
	const struct functions *functions = framework->host.vm->functions;

	for (; framework->functions_seen < functions_count(functions);
	     framework->functions_seen++) {
		const struct function *function =
			functions_at(functions, (uint32_t)framework->functions_seen);

		for (size_t i = 0; i < LANDMARKS_MAX; i++)
			if (function->kind == FUNCTION_RUBY && names[i] &&
			    !strcmp(function->name, names[i]))
				*VEC_PUSH(framework->landmarks[i]) = function;
	}
}

static const struct script_frame *find_outermost(const struct host *host, const struct walk *walk,
						 const struct stack *stack,
						 const struct function *function)
{
	const struct script_frame *found = NULL;

	for (struct walk_cursor cursor = { 0 }; walk_next_frame(walk, host->vm, &cursor);) {
		const struct script_frame *frame = &walk->script.items[cursor.index];

		/* A leaf in JIT code has no position, and its arguments may be in registers. */
		if (stack->script.items[cursor.index].function == function && frame->position &&
		    (!found || frame > found))
			found = frame;
	}
	return found;
}

void framework_find(struct host *host, const char *const names[LANDMARKS_MAX],
		    const struct walk *walk, const struct stack *stack,
		    const struct script_frame *frames[LANDMARKS_MAX])
{
	struct framework *framework = CONTAINER_OF(host, struct framework, host);

	note_new_functions(framework, names);
	for (size_t i = 0; i < LANDMARKS_MAX; i++) {
		frames[i] = NULL;
		for (size_t k = 0; k < framework->landmarks[i].count && !frames[i]; k++)
			frames[i] =
				find_outermost(host, walk, stack, framework->landmarks[i].items[k]);
	}
}

enum naming framework_conclude(const struct host *host, const struct walk *walk)
{
	return ruby_collector_has_spared(ruby_vm_of(host->vm), walk->in.later) ? NAMING_DONE
									       : NAMING_STALE;
}
