/* graph.h - one PUC Lua state's heap as a graph: what each kind of object holds. */
#pragma once

#include "remote/lua/graph.h"
#include "remote/puc/vm.h"

struct puc_graph {
	struct lua_graph graph;
	const struct space *space;
	struct puc_heap heap;
	addr_t global;
};

/* One without roots, which owns nothing. */
struct puc_graph puc_graph_in(struct puc *puc, struct memory *memory);

/* Its roots are the main thread, the registry, the modules and the globals.  Release it with
 * lua_graph_deinit(). */
void puc_graph_init(struct puc_graph *graph, struct puc *puc, addr_t main_thread);

/* Does that for the next of puc->globals that is open, and whose tables can be read. */
bool puc_next_graph(struct puc *puc, size_t *cursor, struct puc_graph *graph);
