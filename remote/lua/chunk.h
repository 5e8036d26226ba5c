/* chunk.h - what a chunk's name says: `@` and a path, `=` and any text, or else the source. */
#pragma once

#include <stdbool.h>

enum {
	LUA_CHUNK_MAX = 512
};

/* Without the `@` or `=`; source text becomes `[string "its first line"]`. */
void lua_chunk_clean(const char *chunk, char cleaned[LUA_CHUNK_MAX]);

static inline bool lua_chunk_is_source(const char *chunk)
{
	return chunk[0] != '@' && chunk[0] != '=';
}

/* Whether unrelated chunks usually have the same cleaned name as this one. */
bool lua_chunk_is_ambiguous(const char *chunk);
