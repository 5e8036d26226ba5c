#include "remote/lua/census.h"

#include <sys/param.h>

#include "base/cache.h"
#include "base/guard.h"
#include "base/mask.h"
#include "remote/heap/paths.h"
#include "remote/lua/chunk.h"
#include "remote/lua/reach.h"
#include "remote/lua/vocabulary.h"
#include "remote/lua/words.h"

enum {
	/* A larger table is a collection, whatever its keys are. */
	RECORD_NODES_MAX = 256,
	MODULE_NODES_MAX = 2048,
	ROOT_NODES_MAX = 16384,

	KEYS_REMEMBERED = 64 << 10,

	VALUES_BASE = 1 << 20,
	SIZE_MAX_FACTOR = 2, /* One object may have grown past the total as that was read. */
};

enum role {
	ROLE_PLAIN,
	ROLE_MODULES,
	ROLE_GLOBALS,
	ROLE_TOP, /* a module or a global, whose fields are roots: `app.cache` */
};

struct counter {
	struct lua_observer observer;
	struct memory *memory;
	struct census *census;
	uint64_t size_max, outside_max;
	struct table vocabulary;
	struct cache words; /* the interned text of a key, or NULL if it is data */
	struct heap_paths paths;
	struct lua_graph *graph;
};

static const char *const kind_names[LUA_KIND_COUNT] = {
	[LUA_KIND_STRING] = "string",     [LUA_KIND_TABLE] = "table",
	[LUA_KIND_FUNCTION] = "function", [LUA_KIND_USERDATA] = "userdata",
	[LUA_KIND_THREAD] = "thread",     [LUA_KIND_CDATA] = "cdata",
	[LUA_KIND_CODE] = "code",         [LUA_KIND_UPVALUE] = "upvalue",
};

static const struct {
	const char *name;
	enum role role;
} roots[LUA_ROOT_COUNT] = {
	[LUA_ROOT_MODULES] = { "package.loaded", ROLE_MODULES },
	[LUA_ROOT_GLOBALS] = { "_G", ROLE_GLOBALS },
	[LUA_ROOT_MAIN_THREAD] = { "[main thread]", ROLE_PLAIN },
	[LUA_ROOT_REGISTRY] = { "[registry]", ROLE_PLAIN },
	[LUA_ROOT_VM] = { "[vm]", ROLE_PLAIN },
	[LUA_ROOT_CODE] = { "[code]", ROLE_PLAIN },
};

static struct heap_path path_at(const struct counter *counter, heap_way way)
{
	return *heap_path_at(&counter->paths, way);
}

/* NULL if the key is data. */
static const char *word_of(struct counter *counter, enum role role, const struct lua_link *link)
{
	static const size_t nodes_max[] = { [ROLE_PLAIN] = RECORD_NODES_MAX,
					    [ROLE_MODULES] = ROOT_NODES_MAX,
					    [ROLE_GLOBALS] = ROOT_NODES_MAX,
					    [ROLE_TOP] = MODULE_NODES_MAX };
	char text[LUA_WORD_SIZE];

	if (link->node_count > nodes_max[role])
		return NULL;

	const char **known = cache_get(&counter->words, link->key_text);
	if (known && role != ROLE_MODULES)
		return *known;
	if (!mem_cstring(counter->memory, link->key_text, text, sizeof text))
		return NULL;
	if (role == ROLE_MODULES)
		return strpool_intern(&counter->paths.names, text);
	known = cache_put(&counter->words, link->key_text);
	if (lua_vocabulary_has(&counter->vocabulary, text))
		*known = strpool_intern(&counter->paths.names, text);
	return *known;
}

static heap_way add_field(struct counter *counter, heap_way way, const struct lua_link *link,
			  enum lua_kind kind)
{
	struct heap_path holder = path_at(counter, way);
	const char *word = word_of(counter, holder.role, link);

	if (!word)
		return heap_paths_add_step(&counter->paths, way, counter->paths.items);
	if (link->hold == LUA_HOLD_KEY)
		return counter->observer.root_ways[LUA_ROOT_CODE];
	/* A module's functions are small, and what they hold goes by the names of its variables. */
	if (kind == LUA_KIND_FUNCTION && !holder.is_in_collection)
		return way;
	if (holder.role == ROLE_PLAIN)
		return heap_paths_add_step(&counter->paths, way, word);
	if (holder.role != ROLE_TOP)
		return heap_paths_add_root(&counter->paths, word, ROLE_TOP, way);

	AUTO(free) char *name = xasprintf("%s.%s", holder.name, word);
	return heap_paths_add_root(&counter->paths, name, ROLE_PLAIN, way);
}

/* Several functions share a file's variable, so its path does not go through one of them. */
static heap_way add_variable(struct counter *counter, heap_way way, const struct lua_link *link)
{
	char chunk[LUA_CHUNK_MAX], file[LUA_CHUNK_MAX];

	if (!lua_is_identifier(link->name))
		return way;

	bool has_chunk = mem_cstring(counter->memory, link->chunk_text, chunk, sizeof chunk);
	if (has_chunk && lua_chunk_is_source(chunk) && !mask_keeps_name(link->name))
		return way;
	if (path_at(counter, way).is_in_collection || !has_chunk)
		return heap_paths_add_named_step(&counter->paths, way, link->name);
	lua_chunk_clean(chunk, file);

	AUTO(free) char *name = xasprintf("%s (%s)", link->name, file);
	return heap_paths_add_root(&counter->paths, name, ROLE_PLAIN, way);
}

static heap_way extend(struct counter *counter, heap_way way, const struct lua_link *link,
		       enum lua_kind kind)
{
	switch (link->hold) {
	case LUA_HOLD_ITEM:
		return heap_paths_add_step(&counter->paths, way, counter->paths.items);
	case LUA_HOLD_FIELD:
	case LUA_HOLD_KEY:
		return add_field(counter, way, link, kind);
	case LUA_HOLD_VARIABLE:
		return add_variable(counter, way, link);
	case LUA_HOLD_METATABLE:
		return heap_paths_add_named_step(&counter->paths, way, "[metatable]");
	case LUA_HOLD_ENVIRONMENT:
		return heap_paths_add_named_step(&counter->paths, way, "[environment]");
	case LUA_HOLD_CODE:
		return counter->observer.root_ways[LUA_ROOT_CODE];
	default:
		return way;
	}
}

/* nginx keeps each pending timer as such a coroutine, in a table of the registry.  That path would
 * say nothing of who has set it. */
static heap_way add_pending(struct counter *counter, heap_way way, addr_t thread)
{
	char chunk[LUA_CHUNK_MAX], file[LUA_CHUNK_MAX];
	struct lua_graph *graph = counter->graph;
	heap_way root = way;
	addr_t chunk_text;
	int32_t line;

	while (path_at(counter, root).parent)
		root = path_at(counter, root).parent;
	if (root != counter->observer.root_ways[LUA_ROOT_REGISTRY] || !graph->find_start ||
	    !graph->find_start(graph, thread, &chunk_text, &line) ||
	    !mem_cstring(counter->memory, chunk_text, chunk, sizeof chunk))
		return way;
	lua_chunk_clean(chunk, file);
	counter->census->pending++;

	AUTO(free) char *name = xasprintf(MARKER_PENDING " %s:%d", file, line);
	return heap_paths_add_root(&counter->paths, name, ROLE_PLAIN, way);
}

static bool follow(struct lua_observer *observer, const struct lua_link *link,
		   struct lua_object object, lua_way *way)
{
	struct counter *counter = CONTAINER_OF(observer, struct counter, observer);
	heap_way further = extend(counter, *way, link, object.kind);

	if (object.kind == LUA_KIND_THREAD)
		further = add_pending(counter, further, object.address);
	*way = (lua_way)further;
	return true;
}

static void visit(struct lua_observer *observer, struct lua_object object,
		  const struct lua_opened *opened, lua_way way)
{
	struct counter *counter = CONTAINER_OF(observer, struct counter, observer);
	bool is_the_vms = way == counter->paths.garbage && opened->is_fixed;

	census_note_object(counter->census);
	/* Such a size was read from memory that had been freed. */
	if (opened->size > counter->size_max || opened->outside_size > counter->outside_max) {
		counter->census->missed++;
		return;
	}
	heap_paths_count(&counter->paths, is_the_vms ? observer->root_ways[LUA_ROOT_VM] : way,
			 kind_names[object.kind], opened->size);
	counter->census->outside_bytes += opened->outside_size;
}

static void add_overheads(struct counter *counter, const struct lua_graph *graph)
{
	for (size_t i = 0; i < graph->overheads.count; i++) {
		const struct lua_overhead *overhead = &graph->overheads.items[i];

		if (overhead->size && overhead->size <= counter->size_max)
			heap_paths_count(&counter->paths, counter->observer.root_ways[LUA_ROOT_VM],
					 overhead->name, overhead->size);
	}
}

static struct lua_reach_limits limits_for(uint64_t heap_size)
{
	return (struct lua_reach_limits){
		.objects = SIZE_MAX,
		/* A value takes eight bytes or more, and those of a weak table are read often. */
		.values = VALUES_BASE + heap_size,
		.values_at_once = SIZE_MAX,
		.waiting = heap_queue_room_for(heap_size),
	};
}

void lua_take_census(struct lua_graph *graph, const struct space *space, uint64_t total,
		     struct census *census)
{
	struct counter counter = {
		{ follow, visit, .names_variables = true, .wants_garbage = true },
		graph->memory,
		census,
		.size_max = MIN(SIZE_MAX_FACTOR * total, space_writable_size(space)),
		.outside_max = space_writable_size(space),
		.words = CACHE_OF(const char *, KEYS_REMEMBERED, NULL),
		.graph = graph,
	};
	struct lua_reach reach;

	heap_paths_init(&counter.paths, UINT16_MAX);
	for (size_t i = 0; i < LUA_ROOT_COUNT; i++)
		counter.observer.root_ways[i] = (lua_way)heap_paths_add_root(
			&counter.paths, roots[i].name, roots[i].role, 0);
	lua_vocabulary_init(&counter.vocabulary, graph, space);

	lua_reach_init(&reach, graph, &counter.observer, limits_for(MIN(total, counter.size_max)));
	lua_reach_search(&reach);
	lua_reach_search_garbage(&reach, (lua_way)counter.paths.garbage);
	lua_reach_deinit(&reach);

	add_overheads(&counter, graph);
	census->measure = CENSUS_BYTES;
	heap_paths_add_rows(&counter.paths, census);
	census->expected += total;
	census->store.address = graph->roots.count ? graph->roots.items[0].object.address : 0;
	census->store.used_bytes = census->found;
	census->missed += reach.missed;
	census->is_cut |= reach.is_cut;

	table_deinit(&counter.vocabulary);
	cache_clear(&counter.words);
	heap_paths_deinit(&counter.paths);
}
