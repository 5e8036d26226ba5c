/* holders.h - the places that hold one closure, and the name that they justify.
 *
 * A search notes thousands of places, and few of their functions are ever sampled.  So keys are
 * kept as they were found, and only those of a sampled closure are checked against words.h. */
#pragma once

#include "remote/lua/words.h"

enum {
	LUA_PATH_MAX = 96,
	LUA_PARTS_MAX = 3, /* `ngx.req.get_body_data`, where a module's whole name is one */
};

/* From worst to best. */
enum lua_rank {
	LUA_RANK_NONE,
	LUA_RANK_ANONYMOUS,
	LUA_RANK_ALIAS,      /* some variable that holds it */
	LUA_RANK_KEY,        /* its key in a nameless table: `__add` */
	LUA_RANK_FIELD,      /* in a table that a variable names: `Account.new` */
	LUA_RANK_MEMBER,     /* the same, just as its first line has it */
	LUA_RANK_PATH,       /* further down from a module or global: `ngx.req.read_body` */
	LUA_RANK_UPVALUE,    /* a variable of its own chunk */
	LUA_RANK_EXPORT,     /* in a module or global table: `string.gsub` */
	LUA_RANK_DEFINITION, /* the local that it was defined as */
	LUA_RANK_HOME,       /* a global, or in the module that defines it: `router.match` */
	LUA_RANK_SHARED,     /* what all of several closures were defined as */
};

/* Parts with dots between them.  All zeroes is an empty path. */
struct lua_path {
	uint8_t count;
	uint8_t starts[LUA_PARTS_MAX];
	uint8_t keys; /* a bit for each part that may be data: no variable, and no module's name */
	char text[LUA_PATH_MAX];
};

/* Adds a part.  A path that has no room for it starts anew. */
void lua_path_append(struct lua_path *path, const char *part, bool is_key);

/* The bytes of a variable or of a table's node.  While they stay the same, so does its value. */
struct lua_slot {
	addr_t address;
	uint32_t size, digest;
};

struct lua_slot lua_slot_read(struct memory *memory, addr_t address, size_t size);

/* All zeroes is none. */
struct lua_holders {
	struct lua_holder *first;
};

struct lua_name {
	const char *text; /* NULL if there is none; valid until the holders change */
	enum lua_rank rank;
	struct lua_slot slot;
	const char *defined_as; /* the word that names all closures of its code; NULL if unknown */
	bool may_improve;       /* a better place has a key that is not known as a word */
};

/* False if that is nothing new. */
bool lua_holders_add(struct lua_holders *holders, const struct lua_path *path, enum lua_rank rank,
		     struct lua_slot slot);

/* The best name that has no data in it.  Among names of one rank the shortest wins, whatever the
 * order in which they were found. */
struct lua_name lua_holders_name(struct lua_holders *holders, const struct lua_words *words,
				 struct lua_origin *origin);

bool lua_holders_has(const struct lua_holders *holders, const char *text);

/* Reads each slot, so that `memory` keeps its bytes as they are now. */
void lua_holders_pin(const struct lua_holders *holders, struct memory *memory);

/* Forgets the places that have this slot. */
void lua_holders_remove(struct lua_holders *holders, addr_t slot);

void lua_holders_deinit(struct lua_holders *holders);
