/* reach.h - visiting each object that a Lua state's roots lead to, once.
 *
 * This is how suspended coroutines are found.  The collector's own list breaks under a reader
 * while the process runs, and a search of the heap's bytes would also find freed coroutines. */
#pragma once

#include "base/alloc.h"
#include "base/memory.h"
#include "base/table.h"

/* An object that can hold others.  `type` is the runtime's own. */
struct lua_object {
	addr_t address;
	uint32_t type;
};

struct lua_reach {
	/* Calls lua_reach_add() for what `object` holds. */
	void (*open)(struct lua_reach *reach, struct lua_object object);

	struct table seen;
	VEC(struct lua_object) pending;
	size_t values_left;
};

void lua_reach_init(struct lua_reach *reach,
		    void (*open)(struct lua_reach *reach, struct lua_object object));

void lua_reach_add(struct lua_reach *reach, struct lua_object object);

/* For a loop over `count` values, a number that comes from the target.  Returns how many of them
 * may be read. */
size_t lua_reach_allow(struct lua_reach *reach, size_t count);

/* Opens all that was added and all that this leads to.  False if it has met a limit. */
bool lua_reach_finish(struct lua_reach *reach);
