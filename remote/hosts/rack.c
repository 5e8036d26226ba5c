/* rack.c - the method and the path of a request to any Rack application.
 *
 * Nothing marks Rack's frames but a habit: a method `call`, or a block, that takes a hash `env`. */
#include "remote/hosts/rack.h"

#include <string.h>
#include <sys/param.h>

#include "remote/hosts/request.h"
#include "remote/ruby/locals.h"
#include "remote/ruby/paths.h"

static bool may_take_env(const struct function *function, const struct script_frame *frame)
{
	size_t length = function ? strlen(function->name) : 0;
	bool is_call = length > strlen("call") &&
		       !strcmp(function->name + length - strlen("call"), "call");

	return frame->code && frame->position &&
	       (is_call || (frame->kind & FRAME_KIND_MASK) == FRAME_BLOCK);
}

static void append_part(struct ruby_vm *vm, uint64_t env, const char *key, struct ruby_text *path)
{
	struct ruby_text part;

	if (!ruby_value_text(vm, ruby_value_at(vm, env, key), &part))
		return;

	size_t size = MIN(part.size, sizeof path->bytes - path->size);
	memcpy(path->bytes + path->size, part.bytes, size);
	path->size += size;
}

/* False if `env` is not Rack's. */
static bool label_request(struct ruby_vm *vm, const struct walk *walk, uint64_t env,
			  struct labels *labels)
{
	struct ruby_text method, path = { 0 };

	if (!ruby_value_text(vm, ruby_value_at(vm, env, "REQUEST_METHOD"), &method))
		return false;
	for (const struct label_path *chosen = NULL;
	     (chosen = label_paths_next(walk->in.requests.chosen, PATH_RACK_ENV, chosen));)
		ruby_path_follow(vm, env, chosen, 0, labels);
	if (!walk->in.requests.paths && !walk->in.requests.details)
		return true;
	request_set_method(labels, method.bytes, method.size);
	routes_label_rails(vm, walk, env, labels);
	if (!walk->in.requests.paths || labels_get(labels, LABEL_PATH))
		return true;

	/* Most servers give the first.  Routers move parts of the path between the other two. */
	append_part(vm, env, "REQUEST_PATH", &path);
	if (!path.size) {
		append_part(vm, env, "SCRIPT_NAME", &path);
		append_part(vm, env, "PATH_INFO", &path);
	}
	request_set_path(labels, path.bytes, path.size);
	return true;
}

uint64_t rack_env_of_frame(struct ruby_vm *vm, const struct walk *walk, const struct stack *stack,
			   size_t index)
{
	const struct script_frame *frame = &walk->script.items[index];
	const struct function *function = stack->script.items[index].function;

	if (!may_take_env(function, frame) ||
	    !ruby_locals_first_is_named(vm, function, frame, "env"))
		return 0;
	return ruby_locals_first_argument(vm, walk, frame);
}

static enum naming label(struct host *host, const struct walk *walk, struct stack *stack)
{
	struct ruby_vm *vm = ruby_vm_of(host->vm);

	if (!walk->in.requests.paths && !walk->in.requests.details &&
	    !label_paths_next(walk->in.requests.chosen, PATH_RACK_ENV, NULL))
		return NAMING_DONE;
	for (size_t run = walk->runs.count; run--;) {
		const struct script_run *frames = &walk->runs.items[run];

		for (size_t i = frames->count; frames->vm == host->vm && i--;) {
			uint64_t env = rack_env_of_frame(vm, walk, stack, frames->first + i);

			if (env && label_request(vm, walk, env, &stack->labels))
				return framework_conclude(host, walk);
		}
	}
	return NAMING_DONE;
}

const struct host_kind rack_host = {
	.name = "Rack",
	.runtime = &ruby_runtime,
	.size = sizeof(struct host),
	.label = label,
};
