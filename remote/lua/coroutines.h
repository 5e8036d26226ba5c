/* coroutines.h - finding the suspended coroutines that a Lua program can still reach. */
#pragma once

#include "remote/lua/graph.h"

/* False if it has met a limit. */
bool lua_visit_coroutines(struct lua_graph *graph, void (*visit)(void *context, addr_t thread),
			  void *context);
