#include "remote/lua/search.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"

enum {
	PATH_MAX_LENGTH = 96,
	QUEUE_MAX = 16384,
	SEGMENTS_MAX = 3, /* `ngx.req.get_body_data`, where a module's whole name is one */
	ROOT_VALUES_MAX = 16384,
	MODULE_VALUES_MAX = 2048,
	OTHER_VALUES_MAX = 256, /* more are data, not code */
};

enum place {
	PLACE_NAMELESS,
	PLACE_VARIABLE, /* named by one word */
	PLACE_PATH,     /* named from a module or a global */
	PLACE_MODULES,
	PLACE_GLOBALS,
	PLACE_CLOSURE,
};

struct node {
	addr_t address;
	uint64_t chunk; /* a closure's, hashed */
	uint8_t place, segments;
	char path[PATH_MAX_LENGTH];
};

struct lua_search {
	struct lua_names *names;
	size_t budget, spent;
	VEC(struct node) queue;
	struct cache seen; /* the worth of its best name so far */
	struct node holder;
};

struct lua_search *lua_search_create(struct lua_names *names, size_t budget)
{
	struct lua_search *search = xcalloc(1, sizeof *search);

	search->names = names;
	search->budget = budget;
	search->seen = CACHE_OF(uint64_t, 2 * (size_t)QUEUE_MAX, NULL);
	return search;
}

bool lua_search_spend(struct lua_search *search, size_t values)
{
	search->spent += values;
	return search->spent <= search->budget;
}

/* A table is listed again under a better name: any name rather than none, a path rather than
 * a word, and a shorter path. */
static uint64_t worth_of(const struct node *node)
{
	if (node->place == PLACE_PATH)
		return PLACE_PATH + PATH_MAX_LENGTH - strlen(node->path);
	return node->place < PLACE_PATH ? node->place : UINT64_MAX;
}

static void enqueue(struct lua_search *search, const struct node *node)
{
	const uint64_t *seen = cache_get(&search->seen, node->address);
	bool is_known = seen && *seen >= worth_of(node);

	/* Every name that a module or a global has is worth trying. */
	if (!node->address || search->queue.count == QUEUE_MAX ||
	    (is_known && (node->segments != 1 || *seen == UINT64_MAX)))
		return;
	if (!is_known)
		*(uint64_t *)cache_put(&search->seen, node->address) = worth_of(node);
	*VEC_PUSH(search->queue) = *node;
}

static void set_path(char path[PATH_MAX_LENGTH], const char *prefix, const char *name)
{
	if (snprintf(path, PATH_MAX_LENGTH, "%s%s%s", prefix, prefix[0] ? "." : "", name) >=
	    PATH_MAX_LENGTH)
		snprintf(path, PATH_MAX_LENGTH, "%s", name);
}

static void place_field(const struct node *holder, const char *name, struct node *node)
{
	bool rooted = holder->place >= PLACE_PATH && holder->segments + 1 < SEGMENTS_MAX;

	/* Methods belong to the class, wherever its metatable keeps them. */
	if (!strcmp(name, "__index")) {
		node->place = PLACE_NAMELESS;
		return;
	}
	node->place = rooted ? PLACE_PATH : PLACE_VARIABLE;
	node->segments = rooted ? holder->segments + 1 : 0;
	set_path(node->path, rooted ? holder->path : "", name);
}

void lua_search_add_table(struct lua_search *search, enum lua_edge edge, const char *name,
			  addr_t table)
{
	struct node node = { .address = table, .place = PLACE_NAMELESS };

	if (edge == LUA_EDGE_MODULES || edge == LUA_EDGE_GLOBALS) {
		node.place = edge == LUA_EDGE_MODULES ? PLACE_MODULES : PLACE_GLOBALS;
	} else if (edge == LUA_EDGE_FIELD) {
		place_field(&search->holder, name, &node);
	} else if (edge != LUA_EDGE_NAMELESS && name[0] && strcmp(name, "self") != 0) {
		node.place = edge == LUA_EDGE_LIBRARY ? PLACE_PATH : PLACE_VARIABLE;
		node.segments = edge == LUA_EDGE_LIBRARY;
		set_path(node.path, "", name);
	}
	enqueue(search, &node);
}

/* `app.router` is at home in a chunk whose name has the word `router`. */
static bool is_at_home(const char *module, const char *chunk)
{
	const char *dot = strrchr(module, '.'), *word = dot ? dot + 1 : module;

	for (const char *at = chunk; word[0] && at && (at = strstr(at, word)); at++)
		if ((at == chunk || !isalnum((unsigned char)at[-1])) &&
		    !isalnum((unsigned char)at[strlen(word)]))
			return true;
	return false;
}

/* `math.floor` stays that, though a global or another module be given it. */
static bool is_standard_library(const char *module)
{
	static const char *const libraries[] = {
		"bit",  "coroutine", "debug",  "ffi",   "io",   "jit",
		"math", "os",        "string", "table", "utf8",
	};

	for (size_t i = 0; i < ARRAY_SIZE(libraries); i++)
		if (!strcmp(module, libraries[i]))
			return true;
	return false;
}

static enum lua_rank rank_field(const struct node *holder, const char *name, const char *chunk)
{
	switch (holder->place) {
	case PLACE_GLOBALS:
		return chunk ? LUA_RANK_HOME : LUA_RANK_EXPORT;
	case PLACE_MODULES:
		return is_at_home(name, chunk) ? LUA_RANK_HOME : LUA_RANK_EXPORT;
	case PLACE_PATH:
		if (!chunk && is_standard_library(holder->path))
			return LUA_RANK_HOME;
		if (holder->segments == 1 && is_at_home(holder->path, chunk))
			return LUA_RANK_HOME;
		return holder->segments == 1 ? LUA_RANK_EXPORT : LUA_RANK_PATH;
	case PLACE_VARIABLE:
		return LUA_RANK_FIELD;
	default:
		return LUA_RANK_KEY;
	}
}

void lua_search_add_closure(struct lua_search *search, enum lua_edge edge, const char *name,
			    const struct lua_closure *closure)
{
	const struct node *holder = &search->holder;
	const char *chunk = closure->chunk;
	struct node node = { .address = closure->address, .place = PLACE_CLOSURE };
	enum lua_rank rank = LUA_RANK_ALIAS;

	if (chunk) {
		node.chunk = hash_bytes(0, chunk, strlen(chunk));
		enqueue(search, &node);
	}
	if (edge == LUA_EDGE_NAMELESS || !name[0])
		return;
	if (edge == LUA_EDGE_FIELD)
		rank = rank_field(holder, name, chunk);
	else if (edge == LUA_EDGE_DEFINITION)
		rank = LUA_RANK_DEFINITION;
	else if (edge == LUA_EDGE_UPVALUE && node.chunk == holder->chunk)
		rank = LUA_RANK_UPVALUE;

	set_path(node.path, edge == LUA_EDGE_FIELD ? holder->path : "", name);
	lua_names_offer(search->names, closure->key, node.path, rank);
}

static size_t values_wanted(const struct node *table)
{
	if (table->place == PLACE_MODULES || table->place == PLACE_GLOBALS)
		return ROOT_VALUES_MAX;
	return table->segments == 1 ? MODULE_VALUES_MAX : OTHER_VALUES_MAX;
}

void lua_search_finish(struct lua_search *search, struct lua_lister *lister)
{
	for (size_t next = 0; next < search->queue.count && lua_search_spend(search, 1); next++) {
		search->holder = search->queue.items[next];
		if (search->holder.place == PLACE_CLOSURE)
			lister->upvalues(lister, search, search->holder.address);
		else
			lister->table(lister, search, search->holder.address,
				      values_wanted(&search->holder));
	}
	/* A value takes about a microsecond.  Counting them makes the names alike on any machine.
	 */
	budget_spend(&search->names->searches, clock_now(), (int64_t)search->spent * NS_PER_US);
	cache_clear(&search->seen);
	free(search->queue.items);
	free(search);
}
