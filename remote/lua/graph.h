/* graph.h - a Lua heap as objects that hold others, in terms that LuaJIT and PUC Lua share. */
#pragma once

#include "base/alloc.h"
#include "base/block_cache.h"
#include "base/memory.h"

struct lua_reach;
struct script_frame;

enum {
	LUA_OBJECT_ALIGNMENT = 8,
};

enum lua_kind {
	LUA_KIND_STRING,
	LUA_KIND_TABLE,
	LUA_KIND_FUNCTION,
	LUA_KIND_USERDATA,
	LUA_KIND_THREAD,
	LUA_KIND_CDATA,
	LUA_KIND_CODE, /* a prototype or a trace */
	LUA_KIND_UPVALUE,
	LUA_KIND_COUNT,
	LUA_KIND_LIGHT_FUNCTION, /* a bare C function, which is no object and is never opened */
};

/* With the address 0, it stands for any value that is no object. */
struct lua_object {
	addr_t address;
	enum lua_kind kind;
};

/* How one object holds another. */
enum lua_hold {
	LUA_HOLD_PART, /* as its own part, which needs no name */
	LUA_HOLD_ITEM,
	LUA_HOLD_FIELD,
	LUA_HOLD_KEY, /* as a string that is a key */
	LUA_HOLD_VARIABLE,
	LUA_HOLD_METATABLE,
	LUA_HOLD_ENVIRONMENT,
	LUA_HOLD_CODE,
};

struct lua_link {
	enum lua_hold hold;

	/* For a field and a key. */
	addr_t key_text;
	size_t node_count; /* of the table */

	/* For a variable. */
	const char *name;
	addr_t chunk_text;  /* also for code, if names are wanted */
	bool is_definition; /* `local function name` */
	bool is_borrowed;   /* a parameter, or a slot that a trace has left stale */

	/* The bytes that hold the value, with its key if it has one.  0 for an array's item. */
	addr_t slot;
	size_t slot_size;
};

enum lua_weakness {
	LUA_WEAK_KEYS = 1,
	LUA_WEAK_VALUES = 2,
};

/* What a reader tells of an object, besides what it holds. */
struct lua_opened {
	uint64_t size;         /* as the VM counts it */
	uint64_t outside_size; /* of what it owns beyond that */
	addr_t next;           /* in the collector's list */
	addr_t text;           /* of a string */
	bool is_fixed;         /* The VM keeps it for ever. */
};

/* An object belongs to the first of these that leads to it. */
enum lua_root_kind {
	LUA_ROOT_MODULES,
	LUA_ROOT_GLOBALS,
	LUA_ROOT_MAIN_THREAD,
	LUA_ROOT_REGISTRY,
	LUA_ROOT_VM,
	LUA_ROOT_CODE,
	LUA_ROOT_COUNT
};

struct lua_root {
	enum lua_root_kind kind;
	struct lua_object object;
};

/* Memory that the VM counts, but that is in no object. */
struct lua_overhead {
	const char *name;
	uint64_t size;
};

/* One global state.  A runtime embeds this in a struct of its own. */
struct lua_graph {
	struct memory *memory;
	struct block_cache *blocks; /* behind that, if the graph has a cache of its own */
	VEC(struct lua_root) roots;
	VEC(struct lua_overhead) overheads;
	bool has_unlisted_upvalues;
	bool has_ephemerons; /* A table with weak keys holds a value only while the key lives. */

	/* Passes what the object holds to lua_reach_*.  False if there is no such object. */
	bool (*open)(struct lua_graph *graph, struct lua_reach *reach, struct lua_object object,
		     struct lua_opened *opened);

	/* Likewise for a frame's variables.  False unless it is a Lua function's frame. */
	bool (*open_frame)(struct lua_graph *graph, struct lua_reach *reach,
			   const struct script_frame *frame);

	/* Where the function of a coroutine that has not begun is defined.  False for any other
	 * coroutine.  May be NULL. */
	bool (*find_start)(struct lua_graph *graph, addr_t thread, addr_t *chunk_text,
			   int32_t *line);

	/* LUA_KIND_COUNT if no object is there. */
	enum lua_kind (*kind_at)(struct lua_graph *graph, addr_t address);

	/* Reads the text of a metatable's field `__mode`.  False if it has none. */
	bool (*read_mode)(struct lua_graph *graph, addr_t metatable, char *mode, size_t size);

	/* Passes the start of each of the collector's lists to lua_reach_note_listed(). */
	void (*note_lists)(struct lua_graph *graph, struct lua_reach *reach);
};

/* Its address is 0 if no object is there. */
static inline struct lua_object lua_graph_object_at(struct lua_graph *graph, addr_t address)
{
	enum lua_kind kind = graph->kind_at(graph, address);
	bool is_object = kind != LUA_KIND_COUNT && address % LUA_OBJECT_ALIGNMENT == 0;

	return is_object ? (struct lua_object){ address, kind } : (struct lua_object){ 0 };
}

static inline void lua_graph_add_root(struct lua_graph *graph, enum lua_root_kind kind,
				      struct lua_object object)
{
	if (object.address)
		*VEC_PUSH(graph->roots) = (struct lua_root){ kind, object };
}

static inline void lua_graph_add_overhead(struct lua_graph *graph, const char *name, uint64_t size)
{
	*VEC_PUSH(graph->overheads) = (struct lua_overhead){ name, size };
}

static inline void lua_graph_deinit(struct lua_graph *graph)
{
	free(graph->roots.items);
	free(graph->overheads.items);
	block_cache_destroy(graph->blocks);
}
