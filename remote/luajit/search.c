/* search.c - LuaJIT's tables, closures and stack frames, as lua_search.h wants them listed. */
#include <string.h>

#include "remote/lua/search.h"
#include "remote/luajit/bytecode.h"
#include "remote/luajit/vm.h"
#include "remote/target/bulk_read.h"
#include "remote/target/page_cache.h"

enum {
	GLOBALS_BUDGET = 60000,
	FRAMES_BUDGET = 3000,
	ARRAY_ITEMS_MAX = 16,
	SLOTS_MAX = 256,
	CONSTANTS_MAX = 2048,
	WAITING_FRAMES_MAX = 32,
	CLOSURE_COST = 3, /* its header, its prototype and its chunk's name */
};

struct lister {
	struct lua_lister lister;
	struct lj_heap heap;
	struct lua_search *search;
	const struct space *space;
};

/* A variable or a table's node. */
struct holder {
	enum lua_edge edge;
	const char *name;
	addr_t slot;
};

static const struct holder nameless = { LUA_EDGE_NAMELESS, "", 0 };

static struct lua_slot read_slot(struct lj_heap heap, struct holder holder)
{
	size_t size = holder.edge == LUA_EDGE_FIELD ? offsetof(struct lj_node, links) : LJ_SLOT;

	return lua_slot_read(heap.memory, holder.slot, holder.slot ? size : 0);
}

static void add_closure(struct lister *lister, struct holder holder, addr_t address)
{
	struct lua_closure closure = { .address = address };
	struct script_frame frame = { 0 };
	struct lj_function function;
	char chunk[LUA_CHUNK_MAX];
	struct lj_proto proto;

	if (!lua_search_spend(lister->search, CLOSURE_COST) ||
	    !lj_read_function(lister->heap, address, &function) ||
	    !lj_describe_function(lister->heap, address, &function, &frame))
		return;
	if (!function.proto) {
		closure.key = lj_builtin_key(&frame);
		if (frame.kind == LJ_FRAME_BUILTIN || !function.upvalue_count)
			closure.address = 0;
	} else if (lj_read_proto(lister->heap, function.proto, &proto)) {
		closure.key = lj_proto_key(lister->heap, &proto, chunk);
		closure.chunk = proto.first_line == LJ_LINE_BUILTIN ? NULL : chunk;
	}
	if (closure.key)
		lua_search_add_closure(lister->search, holder.edge, holder.name, &closure,
				       read_slot(lister->heap, holder));
}

static bool can_hold_names(struct lj_heap heap, uint64_t value)
{
	return lj_value_type(heap, value) == LJ_TABLE ||
	       lj_value_type(heap, value) == LJ_FUNCTION ||
	       lj_value_type(heap, value) == LJ_USERDATA;
}

static void add_value(struct lister *lister, struct holder holder, uint64_t value)
{
	struct lj_heap heap = lister->heap;
	addr_t object = lj_value_pointer(heap, value);

	if (lj_value_type(heap, value) == LJ_TABLE)
		lua_search_add_table(lister->search, holder.edge, holder.name, object);
	else if (lj_value_type(heap, value) == LJ_FUNCTION)
		add_closure(lister, holder, object);
	else if (lj_value_type(heap, value) ==
		 LJ_USERDATA) /* its metatable is where a table's is */
		lua_search_add_table(
			lister->search, LUA_EDGE_NAMELESS, "",
			lj_read_ref(heap, object + lj_offset(heap, LJ_TABLE_METATABLE)));
}

static bool read_key(struct lj_heap heap, const struct lj_node *node, char key[LJ_NAME_MAX])
{
	return lj_value_type(heap, node->key) == LJ_STRING &&
	       lj_read_string(heap, lj_value_pointer(heap, node->key), key, LJ_NAME_MAX);
}

static void list_table(struct lua_lister *base, struct lua_search *search, addr_t address,
		       size_t most)
{
	struct lister *lister = CONTAINER_OF(base, struct lister, lister);
	struct lj_heap heap = lister->heap;
	char key[LJ_NAME_MAX];
	struct lj_table table;
	struct lj_node node;
	uint64_t value;

	if (!lj_read_table(heap, address, &table))
		return;
	lua_search_add_table(search, LUA_EDGE_NAMELESS, "", table.metatable);
	for (size_t i = 0; i < table.node_count && i < most; i++) {
		struct holder field = { LUA_EDGE_FIELD, key, table.nodes + i * sizeof node };

		if (!mem_read(heap.memory, field.slot, &node, sizeof node))
			break;
		if (!can_hold_names(heap, node.value))
			continue;
		if (!lua_search_spend(search, 1))
			return;

		bool named = read_key(heap, &node, key);
		add_value(lister, named ? field : nameless, node.value);
	}
	for (size_t i = 0; i < table.array_size && i < ARRAY_ITEMS_MAX; i++)
		if (mem_u64(heap.memory, table.array + i * LJ_SLOT, &value))
			add_value(lister, nameless, value);
	lua_search_spend(search, 2 + (table.node_count < most ? table.node_count : most) / 16);
}

/* If `local` begins just behind the instruction that makes a closure, it names all of those. */
static void add_definition(struct lister *lister, const struct lj_proto *parent,
			   const struct lj_local *local)
{
	struct lj_heap heap = lister->heap;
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
		lua_search_add_closure(lister->search, LUA_EDGE_DEFINITION, local->name, &closure,
				       (struct lua_slot){ 0 });
}

/* A function's inner functions may run long after it has returned, or be inlined in a trace. */
static void add_definitions(struct lister *lister, const struct lj_proto *proto)
{
	struct lj_local local = { .cursor = proto->local_names };
	bool has_local = proto->has_children && lj_next_local(lister->heap, &local);

	while (has_local && lua_search_spend(lister->search, 1)) {
		struct lj_local last = local;

		/* In `local a, b = 1, function`, both begin there. */
		has_local = lj_next_local(lister->heap, &local);
		if (!has_local || local.start != last.start)
			add_definition(lister, proto, &last);
	}
}

static void list_upvalues(struct lua_lister *base, struct lua_search *search, addr_t closure)
{
	struct lister *lister = CONTAINER_OF(base, struct lister, lister);
	struct lj_heap heap = lister->heap;
	struct lj_function function;
	struct lj_proto proto;
	uint64_t value;

	if (!lj_read_function(heap, closure, &function) ||
	    !lj_read_proto(heap, function.proto, &proto))
		return;
	for (unsigned i = 0; i < function.upvalue_count && lua_search_spend(search, 1); i++) {
		char name[LJ_NAME_MAX] = "";
		struct holder upvalue = { LUA_EDGE_UPVALUE, name,
					  lj_upvalue_slot(heap, closure, i) };

		lj_next_upvalue_name(heap, &proto.upvalue_names, name);
		if (mem_u64(heap.memory, upvalue.slot, &value))
			add_value(lister, upvalue, value);
	}
	add_definitions(lister, &proto);
}

/* `local function f` and `local f = function` both start the variable within the function's lines.
 */
static bool is_definition(struct lj_heap heap, const struct lj_proto *holder,
			  const struct lj_local *local, uint64_t value)
{
	struct lj_function function;
	struct lj_proto proto;

	if (lj_value_type(heap, value) != LJ_FUNCTION ||
	    !lj_read_function(heap, lj_value_pointer(heap, value), &function) ||
	    !lj_read_proto(heap, function.proto, &proto) || proto.chunk_name != holder->chunk_name)
		return false;

	int32_t line = lj_proto_line(
		heap, holder, holder->bytecode.start + (addr_t)(local->start - 1) * LJ_INSTRUCTION);
	return (uint32_t)line - (uint32_t)proto.first_line <= proto.line_count;
}

/* A parameter's name is not its argument's, and a trace leaves old values in the slots. */
static void add_locals(struct lister *lister, const struct script_frame *frame)
{
	struct lj_heap heap = lister->heap;
	struct lj_proto proto;
	uint64_t value;

	if (!frame->detail[LUA_DETAIL_BASE] || !lj_read_proto(heap, frame->code, &proto))
		return;

	struct lj_local local = { .cursor = proto.local_names };
	addr_t number =
		frame->position ? (frame->position - proto.bytecode.start) / LJ_INSTRUCTION : 0;
	addr_t slot = 0;

	while (slot < SLOTS_MAX && lua_search_spend(lister->search, 1) &&
	       lj_next_local(heap, &local) && local.start <= number) {
		struct holder variable = { LUA_EDGE_VARIABLE, local.name,
					   frame->detail[LUA_DETAIL_BASE] + slot * LJ_SLOT };

		if (number >= local.end)
			continue;
		slot++;
		if (!mem_u64(heap.memory, variable.slot, &value))
			return;

		bool is_parameter = slot <= proto.parameter_count;
		if (!is_parameter && is_definition(heap, &proto, &local, value))
			variable.edge = LUA_EDGE_DEFINITION;
		else if (is_parameter ||
			 (frame->compiled && lj_value_type(heap, value) == LJ_FUNCTION))
			variable = nameless;
		add_value(lister, variable, value);
	}
}

static void add_constants(struct lister *lister, addr_t address)
{
	struct lj_heap heap = lister->heap;
	char chunk[LUA_CHUNK_MAX], text[LJ_NAME_MAX];
	struct lj_proto proto;

	if (!lj_read_proto(heap, address, &proto) ||
	    !lua_search_wants_constants(lister->search, lj_proto_key(heap, &proto, chunk)))
		return;
	for (uint32_t i = 0; i < proto.object_count && i < CONSTANTS_MAX; i++)
		if (lj_read_string(heap, lj_proto_constant(heap, &proto, i), text, sizeof text))
			lua_search_add_constant(lister->search, text);
}

static void add_frames(struct lister *lister, const struct script_frame *frames, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (frames[i].marker || !frames[i].code || frames[i].kind != LJ_FRAME_LUA ||
		    (i && frames[i].code == frames[i - 1].code))
			continue;
		add_constants(lister, frames[i].code);
		add_closure(lister, nameless, frames[i].detail[LUA_DETAIL_CLOSURE]);
		add_locals(lister, &frames[i]);
	}
}

/* A function's name is with itself, its callers or what they can reach. */
static void search_frames(struct luajit *lj, struct memory *memory, const struct walk *walk)
{
	struct lister lister = { { list_table, list_upvalues },
				 lj_heap_in(lj, memory),
				 lua_search_create(&lj->codes.names, FRAMES_BUDGET),
				 lj->vm.space };

	for (size_t i = 0; i < walk->runs.count; i++) {
		const struct script_run *run = &walk->runs.items[i];

		if (run->vm == &lj->vm && run->count)
			add_frames(&lister, &walk->script.items[run->first], run->count);
	}
	lua_search_finish(lister.search, &lister.lister);
}

static void add_root(struct lister *lister, enum lua_edge edge, const char *name, uint64_t value)
{
	if (lj_value_type(lister->heap, value) == LJ_TABLE)
		add_value(lister, (struct holder){ edge, name, 0 }, value);
}

/* The global state holds the basic types' metatables as references. */
static void add_global_roots(struct lister *lister, const struct lj_thread *thread)
{
	struct lj_heap heap = lister->heap;
	addr_t end = thread->g + lj_offset(heap, LJ_G_DISPATCH);
	addr_t registry = lj_find_registry(heap, thread->g);

	add_root(lister, LUA_EDGE_MODULES, "", lj_find_field(heap, registry, "_LOADED"));
	lua_search_add_table(lister->search, LUA_EDGE_GLOBALS, "", thread->globals);
	lua_search_add_table(lister->search, LUA_EDGE_GLOBALS, "",
			     lj_read_ref(heap, thread->g + lj_offset(heap, LJ_G_MAIN_THREAD) +
						       lj_offset(heap, LJ_L_ENV)));
	add_root(lister, LUA_EDGE_LIBRARY, "file", lj_find_field(heap, registry, "FILE*"));
	lua_search_add_table(lister->search, LUA_EDGE_NAMELESS, "", registry);

	for (addr_t field = thread->g; field < end; field += lj_offset(heap, LJ_REF_SIZE)) {
		addr_t table = lj_read_ref(heap, field);
		char name[LJ_NAME_MAX];

		if (space_mapping_at(lister->space, table) &&
		    lj_read_string(
			    heap, lj_value_pointer(heap, lj_find_field(heap, table, "__metatable")),
			    name, sizeof name) &&
		    !strcmp(name, "ffi") && lj_find_field(heap, table, "__call"))
			lua_search_add_table(lister->search, LUA_EDGE_LIBRARY, "cdata", table);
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
static void add_main_thread(struct luajit *lj, struct lister *lister, addr_t thread)
{
	struct script_frame frames[WAITING_FRAMES_MAX];

	for (size_t i = 0; i < lj->entries.count; i++)
		if (lj->entries.items[i].thread.address == thread)
			return;
	add_frames(lister, frames,
		   lj_list_frames(lj, lister->heap.memory, thread, frames, ARRAY_SIZE(frames)));
}

static void search_globals(struct luajit *lj, const struct lj_thread *thread)
{
	struct page_cache *pages = page_cache_create();
	struct lister lister = { { list_table, list_upvalues },
				 lj_heap_in(lj, page_cache_memory(pages)),
				 lua_search_create(&lj->codes.names, GLOBALS_BUDGET),
				 lj->vm.space };
	AUTO(bulk_read) struct bulk_read bulk;

	bulk_read_begin(&bulk, lj->vm.space);
	page_cache_reset(pages, lj->vm.space->memory);
	add_global_roots(&lister, thread);
	add_main_thread(lj, &lister, thread->g + lj_offset(lister.heap, LJ_G_MAIN_THREAD));
	lua_search_finish(lister.search, &lister.lister);
	page_cache_destroy(pages);
	name_returned_builtins(lj);
}

void lj_search(struct vm *vm, struct memory *memory, const struct walk *walk)
{
	struct luajit *lj = luajit_of(vm);

	search_frames(lj, memory, walk);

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
