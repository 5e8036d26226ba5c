/* names.h - names for Lua functions, which have none of their own.
 *
 * A name is taken only from a place that holds the closure that ran: a module's field, a global, a
 * variable.  So no tail call or alias at a call site can mislead.  Shared by all Lua runtimes.
 *
 * Most code has one closure, and the best name found so far is shown throughout the profile.
 * Several closures of one code are siblings.  They share the word that their definition gives
 * them.  If it gives none, each has a name of its own for as long as the same place holds it. */
#pragma once

#include "base/budget.h"
#include "base/clock.h"
#include "remote/lua/chunk.h"
#include "remote/lua/holders.h"
#include "remote/target/function.h"

/* For work that only improves a profile, such as searching for names. */
#define LUA_SIDE_WORK ((struct budget){ .share = 0.003, .burst_ns = 100 * NS_PER_MS })

/* For a search that has not found the name yet. */
#define LUA_SEARCH_BACKOFF ((struct backoff_rule){ 10 * NS_PER_MS, 4, 60 * NS_PER_SECOND })

/* One process's names.  A key is any nonzero number for one function's code there. */
struct lua_names {
	struct functions *functions;
	struct lua_words words;
	struct cache by_key, by_closure;
	VEC(uint64_t) changed; /* keys of sampled code for which this search has found something */
	uint32_t search_count;
	struct budget searches;
};

void lua_names_init(struct lua_names *names, struct functions *functions,
		    const struct space *space);
void lua_names_deinit(struct lua_names *names);

enum lua_closures {
	LUA_CLOSURES_ALIKE, /* there is one, or nothing in which they could differ */
	LUA_CLOSURES_MANY,
	LUA_CLOSURES_UNCOUNTED,
};

struct lua_code {
	const char *chunk; /* as the VM holds it; NULL for a C function or builtin */
	int32_t first_line;
	bool stripped, is_builtin;
	enum lua_closures closures;
	uint64_t digest; /* tells it from other code in the same place, alike in every process */
	addr_t binary;   /* an address in that of a C function, or else in the runtime's */
};

/* Call it when the code is first sampled.  Names found for `key`, before or after, go to it. */
void lua_names_add_code(struct lua_names *names, uint64_t key, const struct lua_code *code);

struct lua_choice {
	struct function *function; /* NULL unless the code was added, and is still remembered */
	bool wants_search;
	bool has_own_names; /* The code's closures are named one by one, so walks must pin them. */
	bool is_unpinned;   /* The name is a sibling's own, and this walk has not proven it. */
};

/* Call it during a walk.  It reads the slots that hold the closure, since one that is read after
 * the release may hold a sibling that has taken the closure's address. */
void lua_names_pin(struct lua_names *names, struct memory *memory, uint64_t key, addr_t closure,
		   uint64_t serial);

/* The record for a closure that is running, which is 0 if it is unknown. */
struct lua_choice lua_names_choose(struct lua_names *names, struct memory *memory, uint64_t key,
				   addr_t closure, uint64_t serial);

/* False once so many keys have come that this one is forgotten. */
bool lua_names_has_code(const struct lua_names *names, uint64_t key);

/* A closure that a search has met.  All C functions without upvalues have the address 0. */
struct lua_closure {
	addr_t address;
	uint64_t key;
	const char *chunk; /* NULL for a C function or builtin */
};

void lua_names_offer(struct lua_names *names, const struct lua_closure *closure,
		     const struct lua_path *path, enum lua_rank rank, struct lua_slot slot);

/* Shows what a search has offered. */
void lua_names_end_search(struct lua_names *names);

bool lua_names_was_offered(const struct lua_names *names, const struct lua_closure *closure,
			   const char *path);
