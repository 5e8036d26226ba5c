/* names.h - names for Lua functions, which have none of their own.
 *
 * A name is taken only from a place that holds the function: a module's field, a
 * global, a variable.  So no tail call or alias at a call site can mislead.  The best
 * name found so far is shown throughout the profile.  Shared by all Lua runtimes. */
#pragma once

#include "base/budget.h"
#include "base/cache.h"
#include "base/clock.h"
#include "remote/target/function.h"

enum {
	LUA_CHUNK_MAX = 512
};

/* From worst to best. */
enum lua_rank {
	LUA_RANK_NONE,
	LUA_RANK_ALIAS,      /* some variable that holds it */
	LUA_RANK_KEY,        /* its key in a nameless table: `__add` */
	LUA_RANK_FIELD,      /* in a table that a variable names: `Account.new` */
	LUA_RANK_PATH,       /* further down from a module or global: `ngx.req.read_body` */
	LUA_RANK_UPVALUE,    /* a variable of its own chunk */
	LUA_RANK_EXPORT,     /* in a module or global table: `string.gsub` */
	LUA_RANK_DEFINITION, /* the local that it was defined as */
	LUA_RANK_HOME,       /* a global, or in the module that defines it: `router.match` */
};

/* For work that only improves a profile, such as searching for names. */
#define LUA_SIDE_WORK ((struct budget){ .share = 0.003, .burst_ns = 100 * NS_PER_MS })

/* For a search that has not found the name yet. */
#define LUA_SEARCH_BACKOFF ((struct backoff_rule){ 10 * NS_PER_MS, 4, 60 * NS_PER_SECOND })

/* One process's names.  A key is any nonzero number for one function's code there. */
struct lua_names {
	struct functions *functions;
	struct cache by_key;
	struct budget searches;
};

void lua_names_init(struct lua_names *names, struct functions *functions);
void lua_names_deinit(struct lua_names *names);

struct lua_code {
	const char *chunk; /* as the VM holds it; NULL for a C function or builtin */
	int32_t first_line;
	bool stripped;
	uint64_t digest; /* tells functions on one line apart, alike in every process */
};

/* The function's record.  Names found for `key`, before or after, go to it. */
struct function *lua_names_function(struct lua_names *names, uint64_t key,
				    const struct lua_code *code);

/* False before lua_names_function, and once so many keys have come that this one is forgotten. */
bool lua_names_has_function(const struct lua_names *names, uint64_t key);

/* Among names of one rank the shortest wins, whatever the order of the tables. */
void lua_names_offer(struct lua_names *names, uint64_t key, const char *name, enum lua_rank rank);

/* The name that `key` has been offered, or NULL.  Valid until the next offer. */
const char *lua_names_get(const struct lua_names *names, uint64_t key);

/* Without the `@` or `=`; source text becomes `[string "its first line"]`. */
void lua_chunk_clean(const char *chunk, char cleaned[LUA_CHUNK_MAX]);
