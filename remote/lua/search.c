#include "remote/lua/search.h"

#include <ctype.h>
#include <string.h>

#include "base/hash.h"

enum {
	QUEUE_MAX = 16384,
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
	uint8_t place;
	struct lua_path path;
};

struct lua_search {
	struct lua_names *names;
	size_t budget, spent;
	VEC(struct node) queue;
	struct cache seen; /* the best place of each object, and each name that it has had */
	struct node holder;
};

struct lua_search *lua_search_create(struct lua_names *names, size_t budget)
{
	struct lua_search *search = xcalloc(1, sizeof *search);

	search->names = names;
	search->budget = budget;
	search->seen = CACHE_OF(uint8_t, 2 * (size_t)QUEUE_MAX, NULL);
	return search;
}

bool lua_search_spend(struct lua_search *search, size_t values)
{
	search->spent += values;
	return search->spent <= search->budget;
}

bool lua_search_wants_constants(struct lua_search *search, uint64_t key)
{
	return lua_words_note_code(&search->names->words, key);
}

void lua_search_add_constant(struct lua_search *search, const char *text)
{
	lua_words_add_constant(&search->names->words, text);
}

static bool is_module(const struct node *node)
{
	return node->place == PLACE_PATH && node->path.count == 1;
}

/* A table is listed once under each of its names, since any of them may turn out to be data, and
 * since the order in which they are met differs between runs. */
static void enqueue(struct lua_search *search, const struct node *node)
{
	uint64_t name = hash_bytes(hash_word(node->address, node->place), node->path.text,
				   strlen(node->path.text));
	const uint8_t *best = cache_get(&search->seen, node->address);
	bool is_outranked = best && (*best > PLACE_PATH || node->place == PLACE_NAMELESS ||
				     (*best == PLACE_PATH && !is_module(node)));

	if (!node->address || search->queue.count == QUEUE_MAX || is_outranked ||
	    cache_get(&search->seen, name))
		return;

	/* A root or a module needs no other name. */
	bool is_final = node->place > PLACE_PATH || (is_module(node) && !node->path.keys);
	if (!best || is_final)
		*(uint8_t *)cache_put(&search->seen, node->address) =
			is_final ? node->place : PLACE_NAMELESS;
	cache_put(&search->seen, name);
	*VEC_PUSH(search->queue) = *node;
}

static void place_field(const struct node *holder, const char *name, struct node *node)
{
	bool is_module_name = holder->place == PLACE_MODULES;
	bool rooted = holder->place >= PLACE_PATH && holder->path.count + 1 < LUA_PARTS_MAX;

	/* Methods belong to the class, wherever its metatable keeps them. */
	if (!strcmp(name, "__index") || (!is_module_name && !lua_is_identifier(name)))
		return;
	node->place = rooted ? PLACE_PATH : PLACE_VARIABLE;
	if (rooted)
		node->path = holder->path;
	lua_path_append(&node->path, name, !is_module_name);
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
		lua_path_append(&node.path, name, false);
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
		if (!chunk && is_standard_library(holder->path.text))
			return LUA_RANK_HOME;
		if (is_module(holder) && is_at_home(holder->path.text, chunk))
			return LUA_RANK_HOME;
		return is_module(holder) ? LUA_RANK_EXPORT : LUA_RANK_PATH;
	case PLACE_VARIABLE:
		return LUA_RANK_FIELD;
	default:
		return LUA_RANK_KEY;
	}
}

void lua_search_add_closure(struct lua_search *search, enum lua_edge edge, const char *name,
			    const struct lua_closure *closure, struct lua_slot slot)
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

	if (edge == LUA_EDGE_FIELD)
		node.path = holder->path;
	lua_path_append(&node.path, name, edge == LUA_EDGE_FIELD && holder->place != PLACE_MODULES);
	lua_names_offer(search->names, closure, &node.path, rank, slot);
}

static size_t values_wanted(const struct node *table)
{
	if (table->place == PLACE_MODULES || table->place == PLACE_GLOBALS)
		return ROOT_VALUES_MAX;
	return is_module(table) ? MODULE_VALUES_MAX : OTHER_VALUES_MAX;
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
	lua_names_end_search(search->names);

	/* A value takes about a microsecond.  A count makes the names alike on any machine. */
	budget_spend(&search->names->searches, clock_now(), (int64_t)search->spent * NS_PER_US);
	cache_clear(&search->seen);
	free(search->queue.items);
	free(search);
}
