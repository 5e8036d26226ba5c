/* census.h - a Lua heap's bytes and objects, by the paths that hold them. */
#pragma once

#include "remote/census.h"
#include "remote/lua/graph.h"
#include "remote/target/space.h"

/* `total` is the VM's own figure for the heap's size. */
void lua_take_census(struct lua_graph *graph, const struct space *space, uint64_t total,
		     struct census *census);
