/* marks.h - two bits for each object of a heap, wherever in the address space it lies. */
#pragma once

#include "base/table.h"
#include "remote/lua/graph.h"

enum lua_mark {
	LUA_MARK_REACHED,
	LUA_MARK_LISTED, /* The collector's lists lead to it. */
	LUA_MARK_COUNT
};

struct lua_marks {
	struct memory *memory;
	struct table regions;
	uint32_t last_region;
};

void lua_marks_init(struct lua_marks *marks, struct memory *memory);
void lua_marks_deinit(struct lua_marks *marks);

bool lua_marks_has(struct lua_marks *marks, addr_t object, enum lua_mark mark);

/* False if no object can be there, so wild pointers take no memory. */
bool lua_marks_set(struct lua_marks *marks, addr_t object, enum lua_mark mark);

/* Visits what is listed but not reached.  `visit` may set marks. */
void lua_marks_visit_unreached(struct lua_marks *marks, void (*visit)(void *context, addr_t object),
			       void *context);
