/* reach.h - visiting each object that a Lua heap's roots lead to, once, the nearest first.
 *
 * The collector's own list breaks under a reader while the process runs, and a search of the
 * heap's bytes would also find what was freed.  A search from the roots survives both. */
#pragma once

#include "base/cache.h"
#include "remote/heap/queue.h"
#include "remote/lua/graph.h"
#include "remote/lua/marks.h"

/* The observer's number for the way by which an object was reached. */
typedef uint16_t lua_way;

struct lua_observer {
	/* Whether to follow a link.  `way` starts as that of the holder. */
	bool (*follow)(struct lua_observer *observer, const struct lua_link *link,
		       struct lua_object object, lua_way *way);

	/* May be NULL. */
	void (*visit)(struct lua_observer *observer, struct lua_object object,
		      const struct lua_opened *opened, lua_way way);

	/* In place of those two, for an observer that keeps its own queue and calls graph->open. It
	 * sees every link, also to objects that it has met before. */
	void (*meet)(struct lua_observer *observer, const struct lua_link *link,
		     struct lua_object object);

	/* Called now and then, where the search may be left for a while.  May be NULL. */
	void (*pause)(struct lua_observer *observer);

	lua_way root_ways[LUA_ROOT_COUNT];
	bool follows_weak_references;
	bool names_variables;
	bool wants_garbage;
};

struct lua_reach_limits {
	size_t objects, values; /* in all */
	size_t values_at_once;  /* of one array, set of nodes or stack */
	size_t waiting;         /* objects in the queue at once */
};

struct lua_entry {
	struct lua_object key, value;
	addr_t key_text; /* 0 unless the key is a string that may be a name */
	size_t node_count;
	unsigned weakness;
	addr_t slot;
	size_t slot_size;
};

struct lua_reach {
	struct lua_graph *graph;
	struct lua_observer *observer;
	struct lua_reach_limits left;
	struct heap_queue queue;
	struct lua_marks marks;
	VEC(uint64_t) weak_tables;
	struct cache weaknesses; /* by metatable */
	enum {
		LUA_REACH_STRONG,
		LUA_REACH_WEAK, /* A weak table is being opened again. */
		LUA_REACH_GARBAGE,
	} phase;
	uint64_t holder;                 /* the entry that is being opened */
	const struct lua_opened *opened; /* what is known of it so far; may be NULL */
	struct lua_entry
		delayed[LUA_MARKS_DELAY]; /* a ring of its last entries, not yet followed */
	size_t delayed_count;

	size_t steps;
	size_t missed; /* references that led to no such object */
	bool is_cut;   /* It has met a limit. */
};

void lua_reach_init(struct lua_reach *reach, struct lua_graph *graph, struct lua_observer *observer,
		    struct lua_reach_limits limits);
void lua_reach_deinit(struct lua_reach *reach);

void lua_reach_search(struct lua_reach *reach);

/* After the search: visits the objects that are only on the collector's lists. */
void lua_reach_search_garbage(struct lua_reach *reach, lua_way way);

/* The rest is for a graph's reader. */

void lua_reach_add_link(struct lua_reach *reach, struct lua_object object,
			const struct lua_link *link);

static inline void lua_reach_add(struct lua_reach *reach, struct lua_object object,
				 enum lua_hold hold)
{
	lua_reach_add_link(reach, object, &(struct lua_link){ .hold = hold });
}

/* Whether it is worth reading the names of variables. */
bool lua_reach_wants_names(const struct lua_reach *reach);

/* Call it before a table's entries are read.  False if they are not wanted now. */
bool lua_reach_enter_table(struct lua_reach *reach, unsigned weakness);

void lua_reach_add_entry(struct lua_reach *reach, const struct lua_entry *entry);

/* For a loop over `count` values, a number that comes from the target.  Returns how many of them
 * may be read. */
size_t lua_reach_allow(struct lua_reach *reach, size_t count);

void lua_reach_note_listed(struct lua_reach *reach, addr_t object);

/* Of the tables that have this metatable, which may be 0. */
unsigned lua_reach_weakness(struct lua_reach *reach, addr_t metatable);
