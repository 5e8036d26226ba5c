#include "remote/lua/vocabulary.h"

#include <limits.h>
#include <string.h>

#include "base/guard.h"
#include "base/hash.h"
#include "remote/lua/chunk.h"
#include "remote/lua/reach.h"
#include "remote/lua/words.h"

enum {
	WORDS_MAX = 256 << 10,
	MODULES_MAX = 4096,
	FILES_MAX = 32 << 10, /* that are looked for */
};

/* Code lies near the roots, so a short search finds it in a heap of any size. */
static const struct lua_reach_limits limits = {
	.objects = 400 << 10,
	.values = 8 << 20,
	.values_at_once = 4096,
	.waiting = SIZE_MAX,
};

enum way {
	WAY_DATA,
	WAY_CODE,
	WAY_NAMED_CODE, /* from a string, so it may have data among its constants */
	WAY_MODULES,
	WAY_PACKAGE,
	WAY_SEARCH_PATH, /* package.path */
};

struct collector {
	struct lua_observer observer;
	struct table *vocabulary;
	struct memory *memory;
	const struct space *space;
	VEC(char *) modules;
	char search_path[PATH_MAX];
	size_t files_tried;
};

/* False if it was known. */
static bool add_word(struct table *vocabulary, const char *text, size_t length)
{
	uint64_t hash = hash_bytes(0, text, length);

	if (vocabulary->count == WORDS_MAX || table_find(vocabulary, &hash))
		return false;
	table_add(vocabulary, &hash);
	return true;
}

static void add_source(struct collector *collector, const char *path)
{
	AUTO(free) char *chunk = xasprintf("@%s", path);
	bool is_new = add_word(collector->vocabulary, chunk, strlen(chunk));

	if (!is_new || collector->files_tried == FILES_MAX)
		return;
	collector->files_tried++;

	AUTO(free) char *source = lua_read_source(collector->space, path);
	for (const char *at = source; at && *at;) {
		size_t length = lua_word_length(at);

		if (length)
			add_word(collector->vocabulary, at, length);
		at += length ? length : 1;
	}
}

/* A module that holds only tables leaves no code behind to name its file. */
static void add_module(struct collector *collector, char *name)
{
	for (char *dot = strchr(name, '.'); dot; dot = strchr(dot, '.'))
		*dot = '/';
	for (const char *pattern = collector->search_path; *pattern;) {
		int length = (int)strcspn(pattern, ";"), before = (int)strcspn(pattern, "?;");

		if (before < length) {
			AUTO(free)
			char *path = xasprintf("%.*s%s%.*s", before, pattern, name,
					       length - before - 1, pattern + before + 1);
			add_source(collector, path);
		}
		pattern += pattern[length] ? length + 1 : length;
	}
}

static enum way way_of_field(struct collector *collector, enum way holder, addr_t key_text)
{
	char key[LUA_WORD_SIZE];

	if (!mem_cstring(collector->memory, key_text, key, sizeof key))
		return WAY_DATA;
	if (holder == WAY_PACKAGE)
		return strcmp(key, "path") ? WAY_DATA : WAY_SEARCH_PATH;
	if (collector->modules.count < MODULES_MAX)
		*VEC_PUSH(collector->modules) = xstrdup(key);
	return strcmp(key, "package") ? WAY_DATA : WAY_PACKAGE;
}

static enum way way_of_code(struct collector *collector, addr_t chunk_text)
{
	static const enum way ways[] = { [LUA_SOURCE_FILE] = WAY_CODE,
					 [LUA_SOURCE_NAMED] = WAY_NAMED_CODE,
					 [LUA_SOURCE_TEXT] = WAY_DATA };
	char chunk[LUA_CHUNK_MAX];

	if (!mem_cstring(collector->memory, chunk_text, chunk, sizeof chunk))
		return WAY_NAMED_CODE;
	return ways[lua_chunk_source(chunk)];
}

static bool is_code(lua_way way)
{
	return way == WAY_CODE || way == WAY_NAMED_CODE;
}

static bool follow(struct lua_observer *observer, const struct lua_link *link,
		   struct lua_object object, lua_way *way)
{
	struct collector *collector = CONTAINER_OF(observer, struct collector, observer);
	bool is_named = *way == WAY_MODULES || *way == WAY_PACKAGE;

	if (link->hold == LUA_HOLD_CODE)
		*way = way_of_code(collector, link->chunk_text);
	else if (is_named && link->hold == LUA_HOLD_FIELD)
		*way = way_of_field(collector, *way, link->key_text);
	else if (!is_code(*way))
		*way = WAY_DATA;
	return object.kind == LUA_KIND_STRING ? *way != WAY_DATA : object.kind != LUA_KIND_CDATA;
}

static void visit(struct lua_observer *observer, struct lua_object object,
		  const struct lua_opened *opened, lua_way way)
{
	struct collector *collector = CONTAINER_OF(observer, struct collector, observer);
	char text[PATH_MAX];

	if (object.kind != LUA_KIND_STRING ||
	    !mem_cstring(collector->memory, opened->text, text, sizeof text))
		return;

	enum lua_source source = way == WAY_CODE ? LUA_SOURCE_FILE : LUA_SOURCE_NAMED;
	if (way == WAY_SEARCH_PATH)
		strcpy(collector->search_path, text);
	else if (is_code(way) && text[0] == '@')
		add_source(collector, text + 1);
	else if (is_code(way) && lua_is_identifier(text) && lua_constant_is_word(source, text))
		add_word(collector->vocabulary, text, strlen(text));
}

void lua_vocabulary_init(struct table *vocabulary, struct lua_graph *graph,
			 const struct space *space)
{
	struct collector collector = { { follow, visit, .names_variables = true,
					 .root_ways[LUA_ROOT_MODULES] = WAY_MODULES },
				       vocabulary,
				       graph->memory,
				       .space = space };
	struct lua_reach reach;

	*vocabulary = TABLE_OF_KEYS(uint64_t);
	lua_reach_init(&reach, graph, &collector.observer, limits);
	lua_reach_search(&reach);
	lua_reach_deinit(&reach);
	for (size_t i = 0; i < collector.modules.count; i++) {
		add_module(&collector, collector.modules.items[i]);
		free(collector.modules.items[i]);
	}
	free(collector.modules.items);
}

bool lua_vocabulary_has(const struct table *vocabulary, const char *text)
{
	uint64_t hash = hash_text(text);

	return lua_is_identifier(text) && table_find(vocabulary, &hash);
}
