/* search.h - a bounded, breadth-first search of a Lua heap for the names of functions.
 *
 * A runtime adds roots, and the search observes what the heap's graph says that each table and
 * closure holds.  The process runs meanwhile, so anything may turn out unreadable. */
#pragma once

#include "remote/lua/graph.h"
#include "remote/lua/names.h"
#include "remote/walk.h"

/* How the object being listed holds a value. */
enum lua_edge {
	LUA_EDGE_NAMELESS, /* an array item, a metatable, a parameter */
	LUA_EDGE_FIELD,
	LUA_EDGE_VARIABLE,
	LUA_EDGE_UPVALUE,
	LUA_EDGE_DEFINITION, /* `local function name` */

	/* For roots. */
	LUA_EDGE_MODULES, /* package.loaded */
	LUA_EDGE_GLOBALS,
	LUA_EDGE_LIBRARY, /* a table that is to be named like a module */
};

struct lua_search;

/* What the search needs of a runtime besides its graph. */
struct lua_namer {
	/* For a function or its code.  The key is 0 if it cannot be read. */
	struct lua_closure (*describe)(struct lua_graph *graph, struct lua_object object,
				       char chunk[LUA_CHUNK_MAX]);

	/* Adds the functions that this code defines as locals.  May be NULL. */
	void (*add_definitions)(struct lua_graph *graph, struct lua_search *search, addr_t code);

	size_t array_items; /* that are followed, of one table */
};

/* It looks at no more than `budget` values, and charges them to the names' budget. */
struct lua_search *lua_search_create(struct lua_names *names, struct lua_graph *graph,
				     const struct lua_namer *namer, size_t budget);

void lua_search_add_table(struct lua_search *search, enum lua_edge edge, const char *name,
			  addr_t table);
void lua_search_add_closure(struct lua_search *search, enum lua_edge edge, const char *name,
			    const struct lua_closure *closure, struct lua_slot slot);

/* A function's name is with itself, its callers or what they can reach. */
void lua_search_add_frames(struct lua_search *search, const struct script_frame *frames,
			   size_t count);
void lua_search_add_walk(struct lua_search *search, const struct vm *vm, const struct walk *walk);

/* Counts values that were looked at, whatever they were.  False once the budget is spent. */
bool lua_search_spend(struct lua_search *search, size_t values);

/* Searches, then frees the search. */
void lua_search_finish(struct lua_search *search);
