/* search.h - a bounded, breadth-first search of a Lua heap for the names of functions.
 *
 * A runtime adds roots, then lists what each table and closure holds when asked.
 * The process runs meanwhile, so anything may turn out unreadable. */
#pragma once

#include "remote/lua/names.h"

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

/* Both pass what they find to lua_search_add_*, at most `most` values of a table. */
struct lua_lister {
	void (*table)(struct lua_lister *lister, struct lua_search *search, addr_t table,
		      size_t most);
	void (*upvalues)(struct lua_lister *lister, struct lua_search *search, addr_t closure);
};

/* It looks at no more than `budget` values, and charges them to the names' budget. */
struct lua_search *lua_search_create(struct lua_names *names, size_t budget);

void lua_search_add_table(struct lua_search *search, enum lua_edge edge, const char *name,
			  addr_t table);
void lua_search_add_closure(struct lua_search *search, enum lua_edge edge, const char *name,
			    const struct lua_closure *closure, struct lua_slot slot);

/* Whether the search should be told the constants of the code with this key.  True only once. */
bool lua_search_wants_constants(struct lua_search *search, uint64_t key);
void lua_search_add_constant(struct lua_search *search, const char *text);

/* Counts values that were looked at, whatever they were.  False once the budget is spent. */
bool lua_search_spend(struct lua_search *search, size_t values);

/* Searches, then frees the search. */
void lua_search_finish(struct lua_search *search, struct lua_lister *lister);
