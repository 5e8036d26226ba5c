/* fiber_locals.c - labels from what a Ruby program keeps in Thread.current[].
 *
 * The table is read at the moment of the sample: a little later it may be the next request's. */
#include "remote/hosts/framework.h"
#include "remote/ruby/id_table.h"
#include "remote/ruby/paths.h"

enum {
	PLACES_MAX = 256,
};

struct fiber_locals {
	struct host host;
	uint64_t read_in; /* a walk */
	ruby_variable_list all;
};

static void detach(struct host *host)
{
	free(CONTAINER_OF(host, struct fiber_locals, host)->all.items);
}

static void walk_host(struct host *host, struct walk *walk)
{
	struct fiber_locals *locals = CONTAINER_OF(host, struct fiber_locals, host);
	const struct ruby_vm *vm = ruby_vm_of(host->vm);

	if (!label_paths_next(walk->in.requests.chosen, PATH_FIBER_LOCALS, NULL) ||
	    vm->notes.serial != walk->in.serial)
		return;

	locals->read_in = walk->in.serial;
	ruby_id_table_list_fiber_locals(vm, walk->in.memory, vm->notes.context.address, PLACES_MAX,
					&locals->all);
}

static uint64_t find_value(const struct fiber_locals *locals, struct ruby_vm *vm, const char *key)
{
	struct ruby_text name;

	for (size_t i = 0; vm->spells_ids && i < locals->all.count; i++) {
		addr_t string = ruby_object_id_string(vm, locals->all.items[i].id);

		if (ruby_object_text(vm, vm->recent, string, &name) && ruby_text_is(&name, key))
			return locals->all.items[i].value;
	}
	return 0;
}

static enum naming label(struct host *host, const struct walk *walk, struct stack *stack)
{
	const struct fiber_locals *locals = CONTAINER_OF(host, struct fiber_locals, host);
	struct ruby_vm *vm = ruby_vm_of(host->vm);
	const struct label_path *path = NULL;

	if (locals->read_in != walk->in.serial || !locals->all.count)
		return NAMING_DONE;
	while ((path = label_paths_next(walk->in.requests.chosen, PATH_FIBER_LOCALS, path)))
		ruby_path_follow(vm, find_value(locals, vm, path->keys[0].text), path, 1,
				 &stack->labels);
	return framework_conclude(host, walk);
}

const struct host_kind fiber_locals_host = {
	.name = "Thread.current",
	.runtime = &ruby_runtime,
	.size = sizeof(struct fiber_locals),
	.detach = detach,
	.walk = walk_host,
	.label = label,
};
