/* search.c - where a search for the names of LuaJIT's functions starts. */
#include <string.h>

#include "remote/lua/search.h"
#include "remote/luajit/bytecode.h"
#include "remote/luajit/graph.h"
#include "remote/target/bulk_read.h"
#include "remote/target/page_cache.h"

enum {
	GLOBALS_BUDGET = 60000,
	FRAMES_BUDGET = 3000,
	ARRAY_ITEMS_MAX = 16,
	WAITING_FRAMES_MAX = 32,
};

static struct lj_heap heap_of(struct lua_graph *graph)
{
	return CONTAINER_OF(graph, struct lj_graph, graph)->heap;
}

static struct lua_closure describe(struct lua_graph *graph, struct lua_object object,
				   char chunk[LUA_CHUNK_MAX])
{
	struct lj_heap heap = heap_of(graph);
	struct lua_closure closure = { .address = object.address };
	struct lj_function function = { .proto = object.address };
	struct script_frame frame = { 0 };
	struct lj_proto proto;

	if (object.kind == LUA_KIND_FUNCTION &&
	    (!lj_read_function(heap, object.address, &function) ||
	     !lj_describe_function(heap, object.address, &function, &frame)))
		return closure;
	if (!function.proto) {
		closure.key = lj_builtin_key(&frame);
		if (frame.kind == LJ_FRAME_BUILTIN || !function.upvalue_count)
			closure.address = 0;
	} else if (lj_read_proto(heap, function.proto, &proto)) {
		closure.key = lj_proto_key(heap, &proto, chunk);
		closure.chunk = proto.first_line == LJ_LINE_BUILTIN ? NULL : chunk;
	}
	return closure;
}

/* If `local` begins just behind the instruction that makes a closure, it names all of those. */
static void add_definition(struct lj_heap heap, struct lua_search *search,
			   const struct lj_proto *parent, const struct lj_local *local)
{
	addr_t address = parent->bytecode.start + (addr_t)(local->start - 1) * LJ_INSTRUCTION;
	char chunk[LUA_CHUNK_MAX];
	struct lj_proto child;
	uint32_t instruction;

	if (!local->start || !mem_u32(heap.memory, address, &instruction) ||
	    bc_op(instruction) != BC_FNEW ||
	    !lj_read_proto(heap, lj_proto_constant(heap, parent, bc_d(instruction)), &child) ||
	    !child.has_made_several_closures)
		return;

	struct lua_closure closure = { .key = lj_proto_key(heap, &child, chunk), .chunk = chunk };
	if (closure.key)
		lua_search_add_closure(search, LUA_EDGE_DEFINITION, local->name, &closure,
				       (struct lua_slot){ 0 });
}

/* A function's inner functions may run long after it has returned, or be inlined in a trace. */
static void add_definitions(struct lua_graph *graph, struct lua_search *search, addr_t code)
{
	struct lj_heap heap = heap_of(graph);
	struct lj_proto proto;

	if (!lj_read_proto(heap, code, &proto) || !proto.has_children)
		return;

	struct lj_local local = { .cursor = proto.local_names };
	for (bool has_local = lj_next_local(heap, &local);
	     has_local && lua_search_spend(search, 1);) {
		struct lj_local last = local;

		/* In `local a, b = 1, function`, both begin there. */
		has_local = lj_next_local(heap, &local);
		if (!has_local || local.start != last.start)
			add_definition(heap, search, &proto, &last);
	}
}

static const struct lua_namer namer = { describe, add_definitions, ARRAY_ITEMS_MAX };

/* The global state holds the basic types' metatables as references. */
static void add_global_roots(struct lj_graph *graph, struct lua_search *search,
			     const struct lj_thread *thread)
{
	struct lj_heap heap = graph->heap;
	addr_t end = thread->g + lj_offset(heap, LJ_G_DISPATCH);
	addr_t registry = lj_find_registry(heap, thread->g);

	lua_search_add_table(search, LUA_EDGE_MODULES, "",
			     lj_find_table(heap, registry, "_LOADED"));
	lua_search_add_table(search, LUA_EDGE_GLOBALS, "", thread->globals);
	lua_search_add_table(search, LUA_EDGE_GLOBALS, "", lj_main_globals(heap, thread->g));
	lua_search_add_table(search, LUA_EDGE_LIBRARY, "file",
			     lj_find_table(heap, registry, "FILE*"));
	lua_search_add_table(search, LUA_EDGE_NAMELESS, "", registry);

	for (addr_t field = thread->g; field < end; field += lj_offset(heap, LJ_REF_SIZE)) {
		addr_t table = lj_read_ref(heap, field);
		char name[LJ_NAME_MAX];

		if (space_mapping_at(graph->lj->vm.space, table) &&
		    lj_read_string(
			    heap, lj_value_pointer(heap, lj_find_field(heap, table, "__metatable")),
			    name, sizeof name) &&
		    !strcmp(name, "ffi") && lj_find_field(heap, table, "__call"))
			lua_search_add_table(search, LUA_EDGE_LIBRARY, "cdata", table);
	}
}

/* The function that `ipairs()` returns is in no table, but has the number before ipairs's. */
static void name_returned_builtins(struct luajit *lj)
{
	static const char *const makers[] = { "coroutine.wrap", "ipairs", "string.gmatch" };

	for (addr_t ffid = LJ_FFID_C + 2; ffid <= UINT8_MAX; ffid++) {
		struct script_frame maker = { .kind = LJ_FRAME_BUILTIN, .code = ffid };
		struct script_frame made = { .kind = LJ_FRAME_BUILTIN, .code = ffid - 1 };

		for (size_t i = 0; i < ARRAY_SIZE(makers); i++) {
			struct lua_closure closure = { .key = lj_builtin_key(&maker) };
			struct lua_path path = { 0 };

			if (!lua_names_was_offered(&lj->codes.names, &closure, makers[i]))
				continue;

			AUTO(free) char *name = xasprintf("%s()", makers[i]);
			lua_path_append(&path, name, false);
			closure.key = lj_builtin_key(&made);
			lua_names_offer(&lj->codes.names, &closure, &path, LUA_RANK_HOME,
					(struct lua_slot){ 0 });
		}
	}
	lua_names_end_search(&lj->codes.names);
}

/* In Tarantool the script that started the fibers waits there, with its locals. */
static void add_main_thread(struct lj_graph *graph, struct lua_search *search, addr_t thread)
{
	struct luajit *lj = graph->lj;
	struct script_frame frames[WAITING_FRAMES_MAX];

	for (size_t i = 0; i < lj->entries.count; i++)
		if (lj->entries.items[i].thread.address == thread)
			return;
	lua_search_add_frames(
		search, frames,
		lj_list_frames(lj, graph->heap.memory, thread, frames, ARRAY_SIZE(frames)));
}

static void search_globals(struct luajit *lj, const struct lj_thread *thread)
{
	struct page_cache *pages = page_cache_create();
	struct lj_graph graph = lj_graph_in(lj, page_cache_memory(pages));
	struct lua_search *search =
		lua_search_create(&lj->codes.names, &graph.graph, &namer, GLOBALS_BUDGET);
	AUTO(bulk_read) struct bulk_read bulk;

	bulk_read_begin(&bulk, lj->vm.space);
	page_cache_reset(pages, lj->vm.space->memory);
	add_global_roots(&graph, search, thread);
	add_main_thread(&graph, search, thread->g + lj_offset(graph.heap, LJ_G_MAIN_THREAD));
	lua_search_finish(search);
	page_cache_destroy(pages);
	name_returned_builtins(lj);
}

void lj_search(struct vm *vm, struct memory *memory, const struct walk *walk)
{
	struct luajit *lj = luajit_of(vm);
	struct lj_graph graph = lj_graph_in(lj, memory);
	struct lua_search *search =
		lua_search_create(&lj->codes.names, &graph.graph, &namer, FRAMES_BUDGET);

	lua_search_add_walk(search, vm, walk);
	lua_search_finish(search);

	/* New functions are worth a search of the globals, but not every one of them. */
	for (size_t i = 0; i < lj->entries.count; i++) {
		const struct lj_thread *thread = &lj->entries.items[i].thread;
		struct lj_universe *universe = lj_universe_of(lj, memory, thread->g);
		int64_t now = clock_now();

		if (!universe || !budget_allows(&lj->codes.names.searches, now) ||
		    !backoff_is_due(&universe->searches, now))
			continue;
		backoff_postpone(&universe->searches, LUA_SEARCH_BACKOFF, now);
		search_globals(lj, thread);
	}
}
