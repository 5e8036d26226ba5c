/* routes.c - the pattern of a Rack request's route, which unlike its path holds nothing of a user.
 *
 * Sinatra and Grape leave the route that has matched in Rack's env. */

#include <stdio.h>

#include "base/mask.h"
#include "remote/hosts/rack.h"
#include "remote/hosts/request.h"
#include "remote/ruby/ivars.h"
#include "remote/ruby/locals.h"

enum landmark {
	SINATRA,
	GRAPE,
};

/* The first argument of each is the env. */
static const char *const landmarks[LANDMARKS_MAX] = {
	[SINATRA] = "Sinatra::Base#call!",
	[GRAPE] = "Grape::Endpoint#call!",
};

/* Empty unless it is a string. */
static void copy_text(struct ruby_vm *vm, uint64_t value, char copy[LABEL_VALUE_SIZE])
{
	struct ruby_text text;

	ruby_value_text(vm, value, &text);
	snprintf(copy, LABEL_VALUE_SIZE, "%.*s", (int)text.size, text.bytes);
}

/* A pattern is relative to the place at which its router is mounted. */
static void set_path(struct ruby_vm *vm, const struct walk *walk, uint64_t env, const char *pattern,
		     struct labels *labels)
{
	char mount[LABEL_VALUE_SIZE], masked[LABEL_VALUE_SIZE];

	if (!walk->in.requests.paths)
		return;
	copy_text(vm, ruby_value_at(vm, env, "SCRIPT_NAME"), mount);
	mask_path(masked, sizeof masked, mount);

	AUTO(free) char *path = xasprintf("%s%s", masked, pattern);
	labels_set(labels, LABEL_PATH, path);
}

void routes_label_rails(struct ruby_vm *vm, const struct walk *walk, uint64_t env,
			struct labels *labels)
{
	char pattern[LABEL_VALUE_SIZE];

	/* The pattern of a route that mounts another application is only the start of the path. */
	if (!walk->in.requests.paths || !ruby_value_at(vm, env, "action_controller.instance"))
		return;
	copy_text(vm, ruby_value_at(vm, env, "action_dispatch.route_uri_pattern"), pattern);

	char *format = strstr(pattern, "(.:format)");
	if (format)
		*format = '\0';
	if (*pattern)
		set_path(vm, walk, env, pattern, labels);
}

static void set_route(struct ruby_vm *vm, const struct walk *walk, uint64_t env,
		      const char *pattern, struct labels *labels)
{
	char method[LABEL_VALUE_SIZE];

	if (!*pattern)
		return;
	copy_text(vm, ruby_value_at(vm, env, "REQUEST_METHOD"), method);

	AUTO(free)
	char *endpoint = xasprintf("%s %s", request_method(method, strlen(method)), pattern);
	labels_set(labels, LABEL_ENDPOINT, endpoint);
	set_path(vm, walk, env, pattern, labels);
}

static void label_sinatra(struct ruby_vm *vm, const struct walk *walk, uint64_t env,
			  struct labels *labels)
{
	char route[LABEL_VALUE_SIZE]; /* such as "GET /users/:id" */

	copy_text(vm, ruby_value_at(vm, env, "sinatra.route"), route);
	if (strchr(route, ' '))
		set_route(vm, walk, env, strchr(route, ' ') + 1, labels);
}

static void label_grape(struct ruby_vm *vm, const struct walk *walk, uint64_t env,
			struct labels *labels)
{
	uint64_t route =
		ruby_value_at(vm, ruby_value_at(vm, env, "grape.routing_args"), "route_info");
	char pattern[LABEL_VALUE_SIZE];

	copy_text(vm, ruby_ivar(vm, ruby_ivar(vm, route, "@pattern"), "@origin"), pattern);
	set_route(vm, walk, env, pattern, labels);
}

static enum naming label(struct host *host, const struct walk *walk, struct stack *stack)
{
	struct ruby_vm *vm = ruby_vm_of(host->vm);
	const struct script_frame *frames[LANDMARKS_MAX];

	if (labels_get(&stack->labels, LABEL_ENDPOINT))
		return NAMING_DONE;
	framework_find(host, landmarks, walk, stack, frames);
	if (frames[GRAPE])
		label_grape(vm, walk, ruby_locals_first_argument(vm, walk, frames[GRAPE]),
			    &stack->labels);
	else if (frames[SINATRA])
		label_sinatra(vm, walk, ruby_locals_first_argument(vm, walk, frames[SINATRA]),
			      &stack->labels);
	else
		return NAMING_DONE;
	return framework_conclude(host, walk);
}

const struct host_kind routes_host = FRAMEWORK_HOST("Sinatra and Grape", label);
