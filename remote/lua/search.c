#include "remote/lua/search.h"

#include <ctype.h>
#include <string.h>

#include "base/hash.h"
#include "remote/lua/codes.h"
#include "remote/lua/reach.h"

enum {
	QUEUE_MAX = 16384,
	ROOT_VALUES_MAX = 16384,
	MODULE_VALUES_MAX = 2048,
	OTHER_VALUES_MAX = 256, /* more are data, not code */
	CONSTANTS_MAX = 2048,
	NAME_SIZE = 64,

	/* Costs, where a value that can hold names is 1. */
	CLOSURE_COST = 3, /* its header, its prototype and its chunk's name */
	OPENING_COST = 2,
	SLOTS_PER_COST = 16,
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
	struct lua_observer observer;
	struct lua_reach reach;
	const struct lua_namer *namer;
	struct lua_names *names;
	size_t budget, spent;
	VEC(struct node) queue;
	struct cache seen; /* the best place of each object, and each name that it has had */
	struct node holder;
	size_t items_left;              /* of the holder's array */
	const struct lua_link *upvalue; /* the link to the upvalue that is being opened */
	enum lua_source source;         /* of the code whose constants are being read */
};

bool lua_search_spend(struct lua_search *search, size_t values)
{
	search->spent += values;
	return search->spent <= search->budget;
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
		node.chunk = hash_text(chunk);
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

typedef void meeting(struct lua_observer *observer, const struct lua_link *link,
		     struct lua_object object);

/* Shows `meet` at most `most` of each kind of the object's links. */
static struct lua_opened open_with(struct lua_search *search, meeting *meet,
				   struct lua_object object, size_t most)
{
	struct lua_reach *reach = &search->reach;
	meeting *outer_meet = search->observer.meet;
	size_t outer_most = reach->left.values_at_once;
	struct lua_opened opened = { 0 };

	search->observer.meet = meet;
	reach->left.values_at_once = most;
	reach->graph->open(reach->graph, reach, object, &opened);
	search->observer.meet = outer_meet;
	reach->left.values_at_once = outer_most;
	return opened;
}

static struct lua_search *search_of(struct lua_observer *observer)
{
	return CONTAINER_OF(observer, struct lua_search, observer);
}

static void meet_constant(struct lua_observer *observer, const struct lua_link *link,
			  struct lua_object object)
{
	struct lua_search *search = search_of(observer);
	char text[NAME_SIZE];

	(void)link;
	if (object.kind == LUA_KIND_STRING &&
	    mem_cstring(search->reach.graph->memory, open_with(search, NULL, object, 0).text, text,
			sizeof text) &&
	    lua_constant_is_word(search->source, text))
		lua_words_add_constant(&search->names->words, text);
}

static void meet_metatable(struct lua_observer *observer, const struct lua_link *link,
			   struct lua_object object)
{
	if (link->hold == LUA_HOLD_METATABLE)
		lua_search_add_table(search_of(observer), LUA_EDGE_NAMELESS, "", object.address);
}

static void add_value(struct lua_search *search, enum lua_edge edge, const char *name,
		      struct lua_object object, const struct lua_link *link)
{
	struct lua_graph *graph = search->reach.graph;
	char chunk[LUA_CHUNK_MAX];

	if (object.kind == LUA_KIND_TABLE) {
		lua_search_add_table(search, edge, name, object.address);
	} else if (object.kind == LUA_KIND_USERDATA) {
		open_with(search, meet_metatable, object, 0);
	} else if (lua_search_spend(search, CLOSURE_COST)) {
		struct lua_closure closure = search->namer->describe(graph, object, chunk);
		size_t slot_size = edge == LUA_EDGE_NAMELESS ? 0 : link->slot_size;

		if (closure.key)
			lua_search_add_closure(search, edge, name, &closure,
					       lua_slot_read(graph->memory, link->slot, slot_size));
	}
}

static bool can_hold_names(struct lua_object object)
{
	return object.kind == LUA_KIND_TABLE || object.kind == LUA_KIND_USERDATA ||
	       object.kind == LUA_KIND_FUNCTION || object.kind == LUA_KIND_LIGHT_FUNCTION;
}

static void meet_entry(struct lua_observer *observer, const struct lua_link *link,
		       struct lua_object object)
{
	struct lua_search *search = search_of(observer);
	bool is_in_array = link->hold == LUA_HOLD_ITEM && !link->slot;
	char key[NAME_SIZE];

	if (!can_hold_names(object) || (is_in_array && !search->items_left) ||
	    !lua_search_spend(search, 1))
		return;
	search->items_left -= is_in_array;
	if (link->hold == LUA_HOLD_FIELD &&
	    mem_cstring(search->reach.graph->memory, link->key_text, key, sizeof key))
		add_value(search, LUA_EDGE_FIELD, key, object, link);
	else
		add_value(search, LUA_EDGE_NAMELESS, "", object, link);
}

static void meet_upvalue(struct lua_observer *observer, const struct lua_link *link,
			 struct lua_object object)
{
	struct lua_search *search = search_of(observer);
	const char *name = search->upvalue->name;

	if (can_hold_names(object))
		add_value(search, name ? LUA_EDGE_UPVALUE : LUA_EDGE_NAMELESS, name ? name : "",
			  object, link);
}

static void meet_closure_part(struct lua_observer *observer, const struct lua_link *link,
			      struct lua_object object)
{
	struct lua_search *search = search_of(observer);
	bool is_globals = link->name && !strcmp(link->name, "_ENV");

	search->upvalue = link;
	if (object.kind == LUA_KIND_UPVALUE && !is_globals && lua_search_spend(search, 1))
		open_with(search, meet_upvalue, object, 1);
	if (object.kind == LUA_KIND_CODE && search->namer->add_definitions)
		search->namer->add_definitions(search->reach.graph, search, object.address);
}

/* A parameter's name says what the callee makes of it, and "(for state)" is no name. */
static void meet_local(struct lua_observer *observer, const struct lua_link *link,
		       struct lua_object object)
{
	struct lua_search *search = search_of(observer);
	bool has_name = link->name && link->name[0] != '(';

	if (!lua_search_spend(search, 1) || !can_hold_names(object))
		return;
	if (has_name && link->is_definition)
		add_value(search, LUA_EDGE_DEFINITION, link->name, object, link);
	else if (has_name && !link->is_borrowed)
		add_value(search, LUA_EDGE_VARIABLE, link->name, object, link);
	else
		add_value(search, LUA_EDGE_NAMELESS, "", object, link);
}

void lua_search_add_frames(struct lua_search *search, const struct script_frame *frames,
			   size_t count)
{
	struct lua_graph *graph = search->reach.graph;
	char chunk[LUA_CHUNK_MAX];

	for (const struct script_frame *frame = frames; frame < frames + count; frame++) {
		struct lua_object code = { frame->code, LUA_KIND_CODE };
		struct lua_object closure = { frame->detail[LUA_DETAIL_CLOSURE],
					      LUA_KIND_FUNCTION };
		bool is_recursion = frame > frames && frame->code == frame[-1].code;

		if (is_recursion || !graph->open_frame(graph, &search->reach, frame))
			continue;
		add_value(search, LUA_EDGE_NAMELESS, "", closure, &(struct lua_link){ 0 });

		struct lua_closure described = search->namer->describe(graph, code, chunk);
		if (!lua_words_note_code(&search->names->words, described.key))
			continue;
		search->source = described.chunk ? lua_chunk_source(chunk) : LUA_SOURCE_NAMED;
		open_with(search, meet_constant, code, CONSTANTS_MAX);
	}
}

void lua_search_add_walk(struct lua_search *search, const struct vm *vm, const struct walk *walk)
{
	for (size_t i = 0; i < walk->runs.count; i++) {
		const struct script_run *run = &walk->runs.items[i];

		if (run->vm == vm && run->count)
			lua_search_add_frames(search, &walk->script.items[run->first], run->count);
	}
}

struct lua_search *lua_search_create(struct lua_names *names, struct lua_graph *graph,
				     const struct lua_namer *namer, size_t budget)
{
	struct lua_search *search = xmalloc(sizeof *search);

	*search = (struct lua_search){
		{ .meet = meet_local, .follows_weak_references = true, .names_variables = true },
		.namer = namer,
		.names = names,
		.budget = budget,
		.seen = CACHE_OF(uint8_t, 2 * (size_t)QUEUE_MAX, NULL),
	};
	lua_reach_init(&search->reach, graph, &search->observer,
		       (struct lua_reach_limits){ .values = SIZE_MAX });
	return search;
}

static void open_holder(struct lua_search *search)
{
	const struct node *holder = &search->holder;
	size_t slots_left = search->reach.left.values;

	search->items_left = search->namer->array_items;
	if (holder->place == PLACE_CLOSURE)
		open_with(search, meet_closure_part,
			  (struct lua_object){ holder->address, LUA_KIND_FUNCTION }, 0);
	else
		open_with(search, meet_entry,
			  (struct lua_object){ holder->address, LUA_KIND_TABLE },
			  values_wanted(holder));
	lua_search_spend(search, (slots_left - search->reach.left.values) / SLOTS_PER_COST);
}

void lua_search_finish(struct lua_search *search)
{
	for (size_t next = 0; next < search->queue.count && lua_search_spend(search, OPENING_COST);
	     next++) {
		search->holder = search->queue.items[next];
		open_holder(search);
	}
	lua_names_end_search(search->names);

	/* A value takes about a microsecond.  A count makes the names alike on any machine. */
	budget_spend(&search->names->searches, clock_now(), (int64_t)search->spent * NS_PER_US);
	lua_reach_deinit(&search->reach);
	cache_clear(&search->seen);
	free(search->queue.items);
	free(search);
}
