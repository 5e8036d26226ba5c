/* words.h - telling the words of a Lua program from its data.
 *
 * A table's key may be either: `router.match`, or `sessions[token]`.  Nothing in the string says
 * which, and the chunk that stored a module's functions is garbage once it has run.  So a key
 * counts as a word only if it is a constant of a function that was on a sampled stack, or if it
 * stands in the source file or the binary of the function that is to be named. */
#pragma once

#include "base/cache.h"
#include "remote/target/space.h"

enum {
	LUA_SOURCE_SIZE_MAX = 2 << 20, /* Of a longer file, only this much is read. */
};

struct lua_words {
	const struct space *space;
	struct cache constants; /* by the hash of their text */
	struct cache codes;     /* those that they were taken from, by key */
};

/* Where a function is from.  The last two members start as zeroes. */
struct lua_origin {
	const char *path; /* of its source, as the target opened it; NULL if none */
	int32_t first_line;
	addr_t binary; /* an address in that of a C function, or else in the runtime's */
	bool is_c, is_builtin;

	bool has_opened;
	char *source;
};

void lua_words_init(struct lua_words *words, const struct space *space);
void lua_words_deinit(struct lua_words *words);

/* False if it has been noted before. */
bool lua_words_note_code(struct lua_words *words, uint64_t key);

void lua_words_add_constant(struct lua_words *words, const char *text);
bool lua_words_has_constant(const struct lua_words *words, const char *key);

/* Whether the function's source, comments aside, or its binary has `key`. */
bool lua_words_origin_has(const struct lua_words *words, struct lua_origin *origin,
			  const char *key);

/* Whether the function's first line reads `function name(` or `name = function`.  More of a path
 * may stand before `name`, and a dot in it stands for a colon too. */
bool lua_words_defines(const struct lua_words *words, struct lua_origin *origin, const char *name);

/* Frees the source, if a question has needed it. */
void lua_origin_close(struct lua_origin *origin);

/* A malloc'd copy with blanks for its comments; NULL if it cannot be read. */
char *lua_read_source(const struct space *space, const char *path);

/* How many letters, digits and underscores `text` starts with. */
size_t lua_word_length(const char *text);

bool lua_is_identifier(const char *text);
