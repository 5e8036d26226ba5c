/* coroutines.h - finding the coroutines that a Lua program can still reach.
 *
 * A search of a large heap takes longer than a request lives: by the time that it gets to a
 * coroutine, that has ended.  So a search only learns which parts of the heap hold none.  A second
 * pass, which leaves those out and is quick, lists the coroutines, and so do later rounds. */
#pragma once

#include "base/cache.h"
#include "remote/lua/graph.h"
#include "remote/vm_task.h"

/* What the searches of one VM have learnt.  All zeroes is nothing. */
struct lua_coroutines {
	struct cache large; /* objects that lead to many others, by their address */
	uint32_t searches;
	bool has_found_any;
};

void lua_coroutines_deinit(struct lua_coroutines *known);

/* Whether this listing needs a search of each state first.  If not, it becomes a partial one. */
bool lua_coroutines_begin(struct lua_coroutines *known, struct task_listing *listing);

void lua_coroutines_search(struct lua_coroutines *known, struct lua_graph *graph,
			   struct task_listing *listing);

typedef void lua_coroutine_visitor(struct vm *vm, struct task_listing *listing, addr_t thread);

/* Visits coroutines of any status, each as soon as a link to it has been read. */
void lua_coroutines_list(struct lua_coroutines *known, struct lua_graph *graph,
			 struct task_listing *listing, lua_coroutine_visitor *visit, struct vm *vm);
