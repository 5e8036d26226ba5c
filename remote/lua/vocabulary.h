/* vocabulary.h - all the words of a Lua program, to tell its fields from keys that are data.
 *
 * As in words.h, a word is a constant of the program's code, or stands in one of its source files.
 * That asks about one function; this is for a whole heap. */
#pragma once

#include "base/table.h"
#include "remote/lua/graph.h"
#include "remote/target/space.h"

enum {
	LUA_WORD_SIZE = 64,
};

/* Makes a table of their hashes, which the caller releases. */
void lua_vocabulary_init(struct table *vocabulary, struct lua_graph *graph,
			 const struct space *space);

bool lua_vocabulary_has(const struct table *vocabulary, const char *text);
