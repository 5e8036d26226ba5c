/* chunk.h - what a chunk's name says: `@` and a path, `=` and any text, or else the source. */
#pragma once

#include <stdbool.h>

enum {
	LUA_CHUNK_MAX = 512
};

/* Without the `@` or `=`, and with nothing that may be data.  Source text becomes `[string]`, and a
 * plain word or path in its place `[string "word"]`. */
void lua_chunk_clean(const char *chunk, char cleaned[LUA_CHUNK_MAX]);

static inline bool lua_chunk_is_source(const char *chunk)
{
	return chunk[0] != '@' && chunk[0] != '=';
}

/* Programs load their records and their configuration as code, so not all code is theirs. */
enum lua_source {
	LUA_SOURCE_FILE,
	LUA_SOURCE_NAMED, /* a string that the program has given a name */
	LUA_SOURCE_TEXT,  /* one that is named after its text, and is data */
};

enum lua_source lua_chunk_source(const char *chunk);

/* Whether a constant of such code may be shown as one of the program's words. */
bool lua_constant_is_word(enum lua_source source, const char *constant);

/* Whether unrelated chunks usually have the same cleaned name as this one. */
bool lua_chunk_is_ambiguous(const char *chunk);
