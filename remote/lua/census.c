#include "remote/lua/census.h"

#include <sys/param.h>

#include "base/cache.h"
#include "base/guard.h"
#include "base/label_rules.h"
#include "base/mask.h"
#include "remote/lua/chunk.h"
#include "remote/lua/reach.h"
#include "remote/lua/vocabulary.h"
#include "remote/lua/words.h"

#define MERGED "[*]"

enum {
	/* A larger table is a collection, whatever its keys are. */
	RECORD_NODES_MAX = 256,
	MODULE_NODES_MAX = 2048,
	ROOT_NODES_MAX = 16384,

	KEYS_REMEMBERED = 64 << 10,

	/* These keep the queue within what CENSUS_BASE_BYTES and CENSUS_HEAP_DIVISOR promise. */
	QUEUE_BASE_BYTES = 16 << 20,
	QUEUE_HEAP_DIVISOR = 6,
	BATCH_MIN = 64 << 10,
	BATCH_MAX_DIVISOR = 512,

	VALUES_BASE = 1 << 20,
};

enum role {
	ROLE_PLAIN,
	ROLE_MODULES,
	ROLE_GLOBALS,
	ROLE_TOP, /* a module or a global, whose fields are roots: `app.cache` */
};

struct path {
	const char *name; /* interned */
	uint32_t parent, role;

	uint8_t depth;
	bool is_in_collection;
};

struct tally {
	uint32_t way, kind;
	uint64_t objects, bytes;
};

struct counter {
	struct lua_observer observer;
	struct memory *memory;
	struct census *census;
	uint64_t size_max;
	struct lua_vocabulary vocabulary;
	struct cache words; /* the interned text of a key, or NULL if it is data */
	struct strpool names;
	struct table paths, tallies;
	const char *merged;
	lua_way garbage;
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

static struct path path_at(const struct counter *counter, lua_way way)
{
	return way ? *(struct path *)table_at(&counter->paths, way) : (struct path){ 0 };
}

/* `name` is interned.  Once there is no room for a new path, it gives `fallback`. */
static lua_way add_path(struct counter *counter, lua_way parent, const char *name, enum role role,
			lua_way fallback)
{
	struct path above = path_at(counter, parent);
	struct path path = { name, parent, role, above.depth + 1,
			     above.is_in_collection || name == counter->merged };
	uint32_t known = table_find(&counter->paths, &path);

	if (known)
		return (lua_way)known;
	if (counter->paths.count == UINT16_MAX || path.depth == CENSUS_DEPTH_MAX)
		return fallback;
	return (lua_way)table_intern(&counter->paths, &path);
}

static lua_way add_root(struct counter *counter, const char *name, enum role role, lua_way fallback)
{
	bool has_room = counter->paths.count < UINT16_MAX;
	const char *interned = has_room ? strpool_intern(&counter->names, name)
					: strpool_find(&counter->names, name);

	return add_path(counter, 0, interned, role, fallback);
}

/* A name that comes again is folded into its first place, so a list or a tree has few paths. */
static lua_way add_child(struct counter *counter, lua_way parent, const char *name)
{
	for (lua_way way = parent; way; way = (lua_way)path_at(counter, way).parent) {
		if (path_at(counter, way).name == name && path_at(counter, way).parent)
			return way;
		if (name == counter->merged)
			break;
	}
	return add_path(counter, parent, name, ROLE_PLAIN, parent);
}

static lua_way add_named_child(struct counter *counter, lua_way parent, const char *name)
{
	return add_child(counter, parent, strpool_intern(&counter->names, name));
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
		return strpool_intern(&counter->names, text);
	known = cache_put(&counter->words, link->key_text);
	if (lua_vocabulary_has(&counter->vocabulary, text))
		*known = strpool_intern(&counter->names, text);
	return *known;
}

static lua_way add_field(struct counter *counter, lua_way way, const struct lua_link *link,
			 enum lua_kind kind)
{
	struct path holder = path_at(counter, way);
	const char *word = word_of(counter, holder.role, link);

	if (!word)
		return add_child(counter, way, counter->merged);
	if (link->hold == LUA_HOLD_KEY)
		return counter->observer.root_ways[LUA_ROOT_CODE];
	/* A module's functions are small, and what they hold goes by the names of its variables. */
	if (kind == LUA_KIND_FUNCTION && !holder.is_in_collection)
		return way;
	if (holder.role == ROLE_PLAIN)
		return add_child(counter, way, word);
	if (holder.role != ROLE_TOP)
		return add_root(counter, word, ROLE_TOP, way);

	AUTO(free) char *name = xasprintf("%s.%s", holder.name, word);
	return add_root(counter, name, ROLE_PLAIN, way);
}

/* Several functions share a file's variable, so its path does not go through one of them. */
static lua_way add_variable(struct counter *counter, lua_way way, const struct lua_link *link)
{
	char chunk[LUA_CHUNK_MAX], file[LUA_CHUNK_MAX];

	if (!lua_is_identifier(link->name))
		return way;

	bool has_chunk = mem_cstring(counter->memory, link->chunk_text, chunk, sizeof chunk);
	if (has_chunk && lua_chunk_is_source(chunk) && !mask_keeps_name(link->name))
		return way;
	if (path_at(counter, way).is_in_collection || !has_chunk)
		return add_named_child(counter, way, link->name);
	lua_chunk_clean(chunk, file);

	AUTO(free) char *name = xasprintf("%s (%s)", link->name, file);
	return add_root(counter, name, ROLE_PLAIN, way);
}

static lua_way extend(struct counter *counter, lua_way way, const struct lua_link *link,
		      enum lua_kind kind)
{
	switch (link->hold) {
	case LUA_HOLD_ITEM:
		return add_child(counter, way, counter->merged);
	case LUA_HOLD_FIELD:
	case LUA_HOLD_KEY:
		return add_field(counter, way, link, kind);
	case LUA_HOLD_VARIABLE:
		return add_variable(counter, way, link);
	case LUA_HOLD_METATABLE:
		return add_named_child(counter, way, "[metatable]");
	case LUA_HOLD_ENVIRONMENT:
		return add_named_child(counter, way, "[environment]");
	case LUA_HOLD_CODE:
		return counter->observer.root_ways[LUA_ROOT_CODE];
	default:
		return way;
	}
}

static bool follow(struct lua_observer *observer, const struct lua_link *link,
		   struct lua_object object, lua_way *way)
{
	*way = extend(CONTAINER_OF(observer, struct counter, observer), *way, link, object.kind);
	return true;
}

static void visit(struct lua_observer *observer, struct lua_object object,
		  const struct lua_opened *opened, lua_way way)
{
	struct counter *counter = CONTAINER_OF(observer, struct counter, observer);
	bool is_the_vms = way == counter->garbage && opened->is_fixed;
	struct tally key = { is_the_vms ? observer->root_ways[LUA_ROOT_VM] : way,
			     .kind = object.kind };

	if (opened->size > counter->size_max || opened->outside_size > counter->size_max) {
		counter->census->missed++;
		return;
	}

	struct tally *tally = table_get_or_add(&counter->tallies, &key);
	tally->objects++;
	tally->bytes += opened->size;
	counter->census->outside_bytes += opened->outside_size;
}

static void add_row(struct counter *counter, lua_way way, const char *type, uint64_t objects,
		    uint64_t bytes)
{
	struct census_row row = { .depth = path_at(counter, way).depth + 1u,
				  .objects = objects,
				  .bytes = bytes };

	if (way == counter->garbage)
		counter->census->garbage_bytes += bytes;
	row.names[row.depth - 1] = type;
	for (; way; way = (lua_way)path_at(counter, way).parent)
		row.names[path_at(counter, way).depth - 1] = path_at(counter, way).name;
	counter->census->add(counter->census, &row);
	counter->census->found += bytes;
}

static void add_rows(struct counter *counter, const struct lua_graph *graph)
{
	for (uint32_t id = 1; id <= counter->tallies.count; id++) {
		const struct tally *tally = table_at(&counter->tallies, id);

		add_row(counter, (lua_way)tally->way, kind_names[tally->kind], tally->objects,
			tally->bytes);
	}
	for (size_t i = 0; i < graph->overheads.count; i++) {
		const struct lua_overhead *overhead = &graph->overheads.items[i];

		if (overhead->size && overhead->size <= counter->size_max)
			add_row(counter, counter->observer.root_ways[LUA_ROOT_VM], overhead->name,
				1, overhead->size);
	}
}

static struct lua_reach_limits limits_for(uint64_t heap_size)
{
	return (struct lua_reach_limits){
		.objects = SIZE_MAX,
		/* A value takes eight bytes or more, and those of a weak table are read often. */
		.values = VALUES_BASE + heap_size,
		.values_at_once = SIZE_MAX,
		.pending = (QUEUE_BASE_BYTES + heap_size / QUEUE_HEAP_DIVISOR) / sizeof(uint64_t),
		.batch = MAX(heap_size / BATCH_MAX_DIVISOR, (uint64_t)BATCH_MIN),
	};
}

void lua_take_census(struct lua_graph *graph, const struct space *space, uint64_t total,
		     struct census *census)
{
	struct counter counter = {
		{ follow, visit, .names_variables = true, .wants_garbage = true },
		graph->memory,
		census,
		.size_max = space_writable_size(space),
		.words = CACHE_OF(const char *, KEYS_REMEMBERED, NULL),
		.paths = TABLE_OF(struct path, depth),
		.tallies = TABLE_OF(struct tally, objects),
	};
	struct lua_reach reach;

	counter.merged = strpool_intern(&counter.names, MERGED);
	counter.garbage = add_root(&counter, MARKER_GARBAGE, ROLE_PLAIN, 0);
	for (size_t i = 0; i < LUA_ROOT_COUNT; i++)
		counter.observer.root_ways[i] = add_root(&counter, roots[i].name, roots[i].role, 0);
	lua_vocabulary_init(&counter.vocabulary, graph, space);

	lua_reach_init(&reach, graph, &counter.observer, limits_for(MIN(total, counter.size_max)));
	lua_reach_search(&reach);
	lua_reach_search_garbage(&reach, counter.garbage);
	lua_reach_deinit(&reach);

	add_rows(&counter, graph);
	census->measure = CENSUS_BYTES;
	census->expected += total;
	census->missed += reach.missed;
	census->is_cut |= reach.is_cut;

	lua_vocabulary_deinit(&counter.vocabulary);
	cache_clear(&counter.words);
	table_deinit(&counter.paths);
	table_deinit(&counter.tallies);
	strpool_deinit(&counter.names);
}
