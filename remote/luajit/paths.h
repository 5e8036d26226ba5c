/* paths.h - following a label's path through LuaJIT's tables, at the moment of a sample. */
#pragma once

#include "remote/label_paths.h"
#include "remote/luajit/vm.h"

/* The value under a string key, or nil.  It remembers where the key's string is, and then need not
 * read the others: each would add a page to the pause. */
uint64_t lj_path_field(struct luajit *lj, struct memory *memory, addr_t table, const char *key);

/* The value under an integer key, or nil. */
uint64_t lj_path_item(struct lj_heap heap, addr_t table, uint32_t index);

/* Sets the path's label, if its keys lead from `table` to a value that can be one. */
void lj_path_follow(struct luajit *lj, struct walk *walk, addr_t table,
		    const struct label_path *path);
