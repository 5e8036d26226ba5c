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

struct lua_vocabulary {
	struct table hashes;
};

void lua_vocabulary_init(struct lua_vocabulary *vocabulary, struct lua_graph *graph,
			 const struct space *space);
void lua_vocabulary_deinit(struct lua_vocabulary *vocabulary);

bool lua_vocabulary_has(const struct lua_vocabulary *vocabulary, const char *text);
