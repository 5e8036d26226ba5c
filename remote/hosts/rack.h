/* rack.h - Rack's env, for the hosts that read it. */
#pragma once

#include "remote/hosts/framework.h"

/* The first argument of the walk's script frame number `index`, if that frame has Rack's habit of
 * taking `env`; else 0.  Whether it is Rack's, only its keys can say. */
uint64_t rack_env_of_frame(struct ruby_vm *vm, const struct walk *walk, const struct stack *stack,
			   size_t index);

/* In rails.c.  Sets the endpoint, if the request has reached a controller. */
bool rails_label_by_env(struct ruby_vm *vm, uint64_t env, struct labels *labels);

/* In routes.c.  With --paths, sets the path to the pattern that Rails keeps in `env` from
 * version 7.1. */
void routes_label_rails(struct ruby_vm *vm, const struct walk *walk, uint64_t env,
			struct labels *labels);
