/* search.c - where a search for the names of PUC Lua's functions starts. */
#include <string.h>
#include <sys/param.h>

#include "remote/lua/search.h"
#include "remote/puc/graph.h"
#include "remote/target/bulk_read.h"
#include "remote/target/page_cache.h"

enum {
	NAME_MAX_LENGTH = 64,
	GLOBALS_BUDGET = 40000,
	FRAMES_BUDGET = 4000,
	FIELD_NODES_MAX = 16384,
	ARRAY_ITEMS_MAX = 256,
};

static struct lua_closure describe(struct lua_graph *graph, struct lua_object object,
				   char chunk[LUA_CHUNK_MAX])
{
	struct puc_heap heap = CONTAINER_OF(graph, struct puc_graph, graph)->heap;
	struct puc_function function = { object.kind == LUA_KIND_CODE, object.address };
	struct puc_value header = { object.address, puc_read_value(heap, object.address).tag };
	struct lua_closure closure = { 0 };
	struct puc_proto proto;

	if (object.kind == LUA_KIND_FUNCTION && !puc_read_function(heap, header, &function))
		return closure;
	if (!function.is_lua) {
		closure.key = puc_c_key(function.code);
		if (puc_c_has_upvalues(heap, object.address, function.code))
			closure.address = object.address;
	} else if (puc_read_proto(heap, function.code, &proto)) {
		closure = (struct lua_closure){ object.address, puc_proto_key(heap, &proto, chunk),
						chunk };
	}
	return closure;
}

static const struct lua_namer namer = { describe, NULL, ARRAY_ITEMS_MAX };

struct puc_value puc_find_field(struct puc_heap heap, addr_t address, const char *wanted)
{
	struct puc_table table = { 0 };
	struct puc_value key, value;
	char name[NAME_MAX_LENGTH];

	if (layout_has(heap.layout, LUA_TABLE_NODES))
		puc_read_table(heap, address, &table);
	for (size_t i = 0; i < MIN(table.node_count, FIELD_NODES_MAX) &&
			   puc_read_node(heap, &table, i, &key, &value);
	     i++)
		if (!puc_value_is(value, PUC_NIL) && puc_value_is(key, PUC_STRING) &&
		    puc_read_string(heap, key.payload, name, sizeof name) &&
		    strcmp(name, wanted) == 0)
			return value;
	return (struct puc_value){ 0 };
}

static void search_globals(struct puc *puc, addr_t registry)
{
	struct page_cache *pages = page_cache_create();
	struct puc_graph graph = puc_graph_in(puc, page_cache_memory(pages));
	struct lua_search *search =
		lua_search_create(&puc->codes.names, &graph.graph, &namer, GLOBALS_BUDGET);
	AUTO(bulk_read) struct bulk_read bulk;

	bulk_read_begin(&bulk, puc->vm.space);
	page_cache_reset(pages, puc->vm.space->memory);

	addr_t modules = puc_find_field(graph.heap, registry, "_LOADED").payload;
	lua_search_add_table(search, LUA_EDGE_GLOBALS, "",
			     puc_find_field(graph.heap, modules, "_G").payload);
	lua_search_add_table(search, LUA_EDGE_MODULES, "", modules);

	addr_t file = puc_find_field(graph.heap, registry, "FILE*").payload;
	lua_search_add_table(search, LUA_EDGE_LIBRARY, "file",
			     puc_find_field(graph.heap, file, "__index").payload);
	lua_search_add_table(search, LUA_EDGE_NAMELESS, "", registry);
	lua_search_finish(search);
	page_cache_destroy(pages);
}

void puc_search(struct vm *vm, struct memory *memory, const struct walk *walk)
{
	struct puc *puc = puc_of(vm);
	struct puc_graph graph = puc_graph_in(puc, memory);
	struct lua_search *search =
		lua_search_create(&puc->codes.names, &graph.graph, &namer, FRAMES_BUDGET);

	lua_search_add_walk(search, vm, walk);
	lua_search_finish(search);

	/* New functions are worth a search of the globals, but not every one of them. */
	for (size_t i = 0; i < puc->cursors.count; i++) {
		addr_t registry =
			puc_registry(puc_heap_in(puc, memory), puc->cursors.items[i].state);
		struct backoff *searches = cache_get_or_put(&puc->registries, registry);
		int64_t now = clock_now();

		if (!registry || !backoff_is_due(searches, now))
			continue;
		backoff_postpone(searches, LUA_SEARCH_BACKOFF, now);
		search_globals(puc, registry);
	}
}
