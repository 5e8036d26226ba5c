/* graph.h - one LuaJIT state's heap as a graph: what each kind of object holds. */
#pragma once

#include "remote/lua/graph.h"
#include "remote/luajit/vm.h"

struct lj_graph {
	struct lua_graph graph;
	struct luajit *lj;
	struct lj_heap heap;
	addr_t g;
	addr_t c_types; /* the FFI's state; 0 until a census has found it */
};

/* One without roots, which owns nothing. */
struct lj_graph lj_graph_in(struct luajit *lj, struct memory *memory);

/* Its roots are the main thread, the registry, the modules and the globals.  Release it with
 * lua_graph_deinit(). */
void lj_graph_init(struct lj_graph *graph, struct luajit *lj, addr_t g);
