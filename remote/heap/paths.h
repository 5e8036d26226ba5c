/* paths.h - the paths by which a heap's objects are held, and how much lies at the end of each. */
#pragma once

#include "base/strpool.h"
#include "base/table.h"
#include "remote/census.h"

/* The steps into a collection, whose keys are data and so are not shown. */
#define HEAP_ITEMS "[*]"
#define HEAP_ENTRIES "{*}"

/* The number of a path, from 1. */
typedef uint32_t heap_way;

struct heap_path {
	const char *name; /* of its last step */
	heap_way parent;
	uint32_t role; /* the caller's */

	uint8_t depth;
	bool is_in_collection;
	bool is_one_row; /* It is not split by the types of its objects. */

	/* Neighbours in a heap are mostly alike, so these spare most lookups.  0 for none. */
	heap_way last_step;
	uint32_t last_tally;
};

struct heap_paths {
	struct strpool names;
	struct table paths, tallies;
	size_t most;
	const char *items, *entries; /* HEAP_ITEMS and HEAP_ENTRIES, as `names` has them */
	heap_way garbage;
};

void heap_paths_init(struct heap_paths *paths, size_t most);
void heap_paths_deinit(struct heap_paths *paths);

/* Valid until a path is next added. */
static inline struct heap_path *heap_path_at(const struct heap_paths *paths, heap_way way)
{
	return table_at(&paths->paths, way);
}

/* Once there is no room for a new path, this gives `fallback`. */
heap_way heap_paths_add_root(struct heap_paths *paths, const char *name, uint32_t role,
			     heap_way fallback);

/* `name` is one of paths->names.  A name that comes again is folded into its first place, so a list
 * or a tree has few paths.  Once there is no room, this gives `parent`. */
heap_way heap_paths_add_step(struct heap_paths *paths, heap_way parent, const char *name);
heap_way heap_paths_add_named_step(struct heap_paths *paths, heap_way parent, const char *name);

/* Counts one object.  `type` must outlive the paths, and equal types must have one address. */
void heap_paths_count(struct heap_paths *paths, heap_way way, const char *type, uint64_t bytes);

/* Gives the census a row for each path and type, and adds to its `found` by its `measure`. */
void heap_paths_add_rows(const struct heap_paths *paths, struct census *census);
