/* rails.c - the controller and action that a Rails request is for. */
#include <ctype.h>
#include <stdio.h>

#include "base/hash.h"
#include "remote/hosts/rack.h"
#include "remote/ruby/locals.h"

enum landmark {
	DISPATCH,    /* Its receiver is the controller, and its first argument the action. */
	APPLICATION, /* Its argument is Rack's env. */
	LIVE_THREAD, /* A streaming action has a thread of its own, which no dispatch is on. */
	PROCESS,     /* As DISPATCH, but mailers have it too. */
};

static const char *const landmarks[LANDMARKS_MAX] = {
	[DISPATCH] = "ActionController::Metal#dispatch",
	[APPLICATION] = "Rails::Engine#call",
	[LIVE_THREAD] = "block in ActionController::Live#process",
	[PROCESS] = "AbstractController::Base#process",
};

enum {
	CONTROLLERS_MAX = 256,
};

struct rails {
	struct framework framework;
	struct cache endpoints; /* by a controller and the collector's epoch */
};

static enum extract_result attach(struct host *host, struct err *err)
{
	struct rails *rails = CONTAINER_OF(host, struct rails, framework.host);

	(void)err;
	rails->endpoints = CACHE_OF(
		struct { char name[LABEL_VALUE_SIZE]; }, CONTROLLERS_MAX, NULL);
	return EXTRACT_DONE;
}

static void detach(struct host *host)
{
	cache_clear(&CONTAINER_OF(host, struct rails, framework.host)->endpoints);
	framework_detach(host);
}

/* A route may take the action from the URL, and then it can be anything. */
static bool is_method_name(const struct ruby_text *text)
{
	for (size_t i = 0; i < text->size; i++)
		if (!isalnum((unsigned char)text->bytes[i]) && text->bytes[i] != '_')
			return false;
	return text->size;
}

static bool set_endpoint(struct ruby_vm *vm, uint64_t controller, uint64_t action,
			 struct labels *labels)
{
	struct ruby_text class, method;

	if (!ruby_value_class_name(vm, controller, &class) ||
	    !ruby_value_text(vm, action, &method) || !is_method_name(&method))
		return false;

	AUTO(free)
	char *name = xasprintf("%.*s#%.*s", (int)class.size, class.bytes, (int)method.size,
			       method.bytes);
	labels_set(labels, LABEL_ENDPOINT, name);
	return true;
}

/* A controller serves one request, so it stands for its endpoint for as long as it cannot move. */
static enum naming label_in_controller(struct rails *rails, const struct walk *walk,
				       const struct script_frame *frame, struct labels *labels)
{
	struct ruby_vm *vm = ruby_vm_of(rails->framework.host.vm);
	uint64_t controller = ruby_locals_self(vm, walk, frame);
	uint64_t key = hash_word(hash_word(0, controller), vm->notes.gc.epoch);
	const char *known = cache_get(&rails->endpoints, key);

	if (known) {
		labels_set(labels, LABEL_ENDPOINT, known);
		return NAMING_DONE;
	}

	bool is_set =
		set_endpoint(vm, controller, ruby_locals_first_argument(vm, walk, frame), labels);
	enum naming naming = framework_conclude(&rails->framework.host, walk);
	if (is_set && naming == NAMING_DONE)
		snprintf(cache_put(&rails->endpoints, key), LABEL_VALUE_SIZE, "%s",
			 labels_get(labels, LABEL_ENDPOINT));
	return naming;
}

bool rails_label_by_env(struct ruby_vm *vm, uint64_t env, struct labels *labels)
{
	uint64_t controller = ruby_value_at(vm, env, "action_controller.instance");

	if (!controller)
		return false;

	uint64_t route = ruby_value_at(vm, env, "action_dispatch.request.path_parameters");
	return set_endpoint(vm, controller, ruby_value_at(vm, route, "action"), labels);
}

static enum naming label(struct host *host, const struct walk *walk, struct stack *stack)
{
	struct ruby_vm *vm = ruby_vm_of(host->vm);
	const struct script_frame *frames[LANDMARKS_MAX];

	if (labels_get(&stack->labels, LABEL_ENDPOINT))
		return NAMING_DONE;
	framework_find(host, landmarks, walk, stack, frames);
	if (!frames[DISPATCH] && frames[LIVE_THREAD])
		frames[DISPATCH] = frames[PROCESS];
	if (frames[DISPATCH])
		return label_in_controller(CONTAINER_OF(host, struct rails, framework.host), walk,
					   frames[DISPATCH], &stack->labels);
	if (!frames[APPLICATION])
		return NAMING_DONE;

	/* On the way out through the middleware, the env still names the controller. */
	uint64_t env = ruby_locals_first_argument(vm, walk, frames[APPLICATION]);
	return rails_label_by_env(vm, env, &stack->labels) ? framework_conclude(host, walk)
							   : NAMING_DONE;
}

const struct host_kind rails_host = {
	.name = "Rails",
	.runtime = &ruby_runtime,
	.size = sizeof(struct rails),
	.attach = attach,
	.detach = detach,
	.label = label,
};
