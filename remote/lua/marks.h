/* marks.h - two bits for each object of a heap, wherever in the address space it lies. */
#pragma once

#include "base/table.h"
#include "remote/lua/graph.h"

enum {
	/* The marks of a large heap are not in the CPU's cache.  So one is prefetched, and used
	 * only this many turns later. */
	LUA_MARKS_DELAY = 16,
};

struct lua_marks {
	struct memory *memory;
	struct table regions;
	uint32_t guesses[4096]; /* of a region's id, by its address */

	struct lua_mark {
		uint64_t *word, bit;
	} delayed[LUA_MARKS_DELAY]; /* a ring of those that lua_marks_list() has yet to set */
	size_t listings;
};

void lua_marks_init(struct lua_marks *marks, struct memory *memory);
void lua_marks_deinit(struct lua_marks *marks);

bool lua_marks_is_reached(struct lua_marks *marks, addr_t object);

/* Says that lua_marks_is_reached() will soon be asked. */
void lua_marks_prefetch(struct lua_marks *marks, addr_t object);

/* False if no object can be there, so wild pointers take no memory. */
bool lua_marks_reach(struct lua_marks *marks, addr_t object);

/* Notes that the collector's lists lead to it. */
void lua_marks_list(struct lua_marks *marks, addr_t object);

/* Visits what is listed but not reached.  `visit` may call lua_marks_reach(). */
void lua_marks_visit_unreached(struct lua_marks *marks, void (*visit)(void *context, addr_t object),
			       void *context);
