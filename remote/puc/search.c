/* search.c - listing PUC Lua's tables, upvalues and locals for the search for names. */
#include <string.h>
#include <sys/param.h>

#include "remote/lua/search.h"
#include "remote/puc/vm.h"
#include "remote/target/bulk_read.h"
#include "remote/target/page_cache.h"

enum {
	NAME_MAX_LENGTH = 64,
	GLOBALS_BUDGET = 40000,
	FRAMES_BUDGET = 4000,
	FIELD_NODES_MAX = 16384,
	VARIABLES_MAX = 1024,
	CONSTANTS_MAX = 2048,
};

struct lister {
	struct lua_lister lister;
	struct puc_heap heap;
	struct lua_search *search;
};

/* A variable or a table's node. */
struct holder {
	enum lua_edge edge;
	const char *name;
	addr_t slot;
};

static const struct holder nameless = { LUA_EDGE_NAMELESS, "", 0 };

static struct lua_slot read_slot(struct puc_heap heap, struct holder holder)
{
	/* A node's key ends one word behind its value. */
	size_t size = holder.edge == LUA_EDGE_FIELD ? PUC_SLOT + sizeof(addr_t) : PUC_TAG + 1;

	return lua_slot_read(heap.memory, holder.slot, holder.slot ? size : 0);
}

static void add_value(struct lister *lister, struct holder holder, struct puc_value value)
{
	struct puc_function function;
	struct puc_proto proto;
	char chunk[LUA_CHUNK_MAX];

	if (puc_value_is(value, PUC_TABLE))
		lua_search_add_table(lister->search, holder.edge, holder.name, value.payload);
	if (!puc_read_function(lister->heap, value, &function))
		return;

	struct lua_closure closure = { value.payload, puc_c_key(function.code), NULL };
	if (function.is_lua) {
		closure.key = puc_read_proto(lister->heap, function.code, &proto)
				      ? puc_proto_key(lister->heap, &proto, chunk)
				      : 0;
		closure.chunk = chunk;
	} else if (!puc_c_has_upvalues(lister->heap, value.payload, function.code)) {
		closure.address = 0;
	}
	if (closure.key)
		lua_search_add_closure(lister->search, holder.edge, holder.name, &closure,
				       read_slot(lister->heap, holder));
}

static bool read_key(struct puc_heap heap, struct puc_value key, char name[NAME_MAX_LENGTH])
{
	return puc_value_is(key, PUC_STRING) &&
	       puc_read_string(heap, key.payload, name, NAME_MAX_LENGTH);
}

static bool read_table(struct puc_heap heap, addr_t address, struct puc_table *table)
{
	return layout_has(heap.layout, LUA_TABLE_NODES) && puc_read_table(heap, address, table);
}

struct puc_value puc_find_field(struct puc_heap heap, addr_t address, const char *wanted)
{
	struct puc_table table = { 0 };
	struct puc_value key, value;
	char name[NAME_MAX_LENGTH];

	read_table(heap, address, &table);
	for (size_t i = 0; i < MIN(table.node_count, FIELD_NODES_MAX) &&
			   puc_read_node(heap, &table, i, &key, &value);
	     i++)
		if (!puc_value_is(value, PUC_NIL) && read_key(heap, key, name) &&
		    strcmp(name, wanted) == 0)
			return value;
	return (struct puc_value){ 0 };
}

static void list_table(struct lua_lister *base, struct lua_search *search, addr_t address,
		       size_t most)
{
	struct lister *lister = CONTAINER_OF(base, struct lister, lister);
	struct puc_value key, value;
	struct puc_table table;
	char name[NAME_MAX_LENGTH];

	if (!read_table(lister->heap, address, &table))
		return;
	for (size_t i = 0; i < MIN(table.node_count, most) && lua_search_spend(search, 1) &&
			   puc_read_node(lister->heap, &table, i, &key, &value);
	     i++) {
		if (!puc_value_is(value, PUC_TABLE) && !puc_value_is(value, PUC_FUNCTION))
			continue;

		addr_t node = table.nodes + i * lister->heap.layout->value[LUA_NODE_SIZE];
		struct holder field = { LUA_EDGE_FIELD, name, node };
		bool named = read_key(lister->heap, key, name);
		add_value(lister, named ? field : nameless, value);
	}
	for (size_t i = 0; i < MIN(table.array_count, most) && lua_search_spend(search, 1) &&
			   puc_read_item(lister->heap, &table, i, &value);
	     i++)
		add_value(lister, nameless, value);
	lua_search_add_table(search, LUA_EDGE_NAMELESS, "", table.metatable);
}

static bool read_name_at(struct puc_heap heap, addr_t pointer, char name[NAME_MAX_LENGTH])
{
	addr_t string;

	return mem_u64(heap.memory, pointer, &string) &&
	       puc_read_string(heap, string, name, NAME_MAX_LENGTH);
}

static void list_upvalues(struct lua_lister *base, struct lua_search *search, addr_t closure)
{
	struct lister *lister = CONTAINER_OF(base, struct lister, lister);
	struct puc_heap heap = lister->heap;
	addr_t proto = puc_pointer(heap, closure, LUA_CLOSURE_CODE),
	       names = puc_pointer(heap, proto, LUA_PROTO_UPVALUES);
	size_t count = puc_count(heap, proto, LUA_PROTO_UPVALUES_SIZE);
	/* 5.1 lists bare names; later versions have a record for each. */
	size_t stride = puc_minor(heap) == 1 ? sizeof(addr_t) : 2 * sizeof(addr_t);
	char name[NAME_MAX_LENGTH];

	for (size_t i = 0; i < MIN(count, UINT8_MAX) && lua_search_spend(search, 1); i++) {
		addr_t upvalue =
			puc_pointer(heap, closure + (i + 1) * sizeof(addr_t), LUA_CLOSURE_CODE);
		addr_t slot = puc_pointer(heap, upvalue, LUA_UPVALUE_VALUE);
		struct puc_value value = puc_read_value(heap, slot);

		if (!read_name_at(heap, names + i * stride, name))
			add_value(lister, nameless, value);
		else if (strcmp(name, "_ENV") != 0)
			add_value(lister, (struct holder){ LUA_EDGE_UPVALUE, name, slot }, value);
	}
}

/* The variable begins just behind the instruction that made its closure, and in 5.1
 * behind one more instruction for each upvalue. */
static bool is_definition(struct puc_heap heap, const struct puc_proto *proto, uint32_t start,
			  struct puc_value value)
{
	uint32_t instruction, opcode_mask = puc_minor(heap) >= 4 ? 127 : 63;
	uint8_t skipped = 0;

	if (puc_minor(heap) == 1 &&
	    !mem_u8(heap.memory, value.payload + PUC_CLOSURE_UPVALUE_COUNT, &skipped))
		return false;
	return start > skipped &&
	       mem_u32(heap.memory,
		       proto->code.start + (addr_t)(start - skipped - 1) * PUC_INSTRUCTION,
		       &instruction) &&
	       (instruction & opcode_mask) == heap.layout->value[LUA_OP_CLOSURE];
}

static void add_locals(struct lister *lister, const struct script_frame *frame)
{
	struct puc_heap heap = lister->heap;
	addr_t slot = frame->detail[LUA_DETAIL_BASE];
	size_t count = puc_count(heap, frame->code, LUA_PROTO_LOCALS_SIZE);
	char name[NAME_MAX_LENGTH];
	struct puc_proto proto;
	struct puc_variable variable;

	if (!puc_read_proto(heap, frame->code, &proto) || frame->position <= proto.code.start)
		return;

	uint64_t now = (frame->position - proto.code.start) / PUC_INSTRUCTION - 1;
	for (size_t i = 0;
	     i < MIN(count, VARIABLES_MAX) && lua_search_spend(lister->search, 1) &&
	     puc_read_variable(heap, frame->code, i, &variable) && variable.start <= now;
	     i++) {
		if (now >= variable.end)
			continue;

		struct puc_value value = puc_read_value(heap, slot);
		struct holder holder = { LUA_EDGE_VARIABLE, name, slot };

		slot += PUC_SLOT;
		/* A parameter's name says what the callee makes of it; "(for state)" is no name. */
		if (!variable.start || !puc_read_string(heap, variable.name, name, sizeof name) ||
		    name[0] == '(')
			holder = nameless;
		else if (puc_value_is(value, PUC_FUNCTION) &&
			 is_definition(heap, &proto, variable.start, value))
			holder.edge = LUA_EDGE_DEFINITION;
		add_value(lister, holder, value);
	}
}

static void add_constants(struct lister *lister, addr_t address)
{
	struct puc_heap heap = lister->heap;
	size_t count = puc_count(heap, address, LUA_PROTO_CONSTANTS_SIZE);
	char chunk[LUA_CHUNK_MAX], text[NAME_MAX_LENGTH];
	struct puc_proto proto;

	if (!puc_read_proto(heap, address, &proto) ||
	    !lua_search_wants_constants(lister->search, puc_proto_key(heap, &proto, chunk)))
		return;
	for (size_t i = 0; i < MIN(count, CONSTANTS_MAX); i++)
		if (read_key(heap, puc_read_constant(heap, address, i), text))
			lua_search_add_constant(lister->search, text);
}

static struct lister start_search(struct puc *puc, struct memory *memory, size_t budget)
{
	return (struct lister){ { list_table, list_upvalues },
				puc_heap_in(puc, memory),
				lua_search_create(&puc->codes.names, budget) };
}

static void search_frames(struct puc *puc, struct memory *memory, const struct walk *walk)
{
	struct lister lister = start_search(puc, memory, FRAMES_BUDGET);

	for (const struct script_run *run = walk->runs.items;
	     run < walk->runs.items + walk->runs.count; run++) {
		for (size_t i = 0; run->vm == &puc->vm && i < run->count; i++) {
			const struct script_frame *frame = &walk->script.items[run->first + i];

			if (frame->marker || frame->kind != PUC_FRAME_LUA ||
			    (i && frame->code == frame[-1].code))
				continue;
			add_constants(&lister, frame->code);
			add_value(&lister, nameless,
				  (struct puc_value){ frame->detail[LUA_DETAIL_CLOSURE],
						      PUC_FUNCTION });
			add_locals(&lister, frame);
		}
	}
	lua_search_finish(lister.search, &lister.lister);
}

static void search_globals(struct puc *puc, addr_t registry)
{
	struct page_cache *pages = page_cache_create();
	struct lister lister = start_search(puc, page_cache_memory(pages), GLOBALS_BUDGET);
	AUTO(bulk_read) struct bulk_read bulk;

	bulk_read_begin(&bulk, puc->vm.space);
	page_cache_reset(pages, puc->vm.space->memory);

	addr_t modules = puc_find_field(lister.heap, registry, "_LOADED").payload;
	lua_search_add_table(lister.search, LUA_EDGE_GLOBALS, "",
			     puc_find_field(lister.heap, modules, "_G").payload);
	lua_search_add_table(lister.search, LUA_EDGE_MODULES, "", modules);

	addr_t file = puc_find_field(lister.heap, registry, "FILE*").payload;
	lua_search_add_table(lister.search, LUA_EDGE_LIBRARY, "file",
			     puc_find_field(lister.heap, file, "__index").payload);
	lua_search_add_table(lister.search, LUA_EDGE_NAMELESS, "", registry);
	lua_search_finish(lister.search, &lister.lister);
	page_cache_destroy(pages);
}

void puc_search(struct vm *vm, struct memory *memory, const struct walk *walk)
{
	struct puc *puc = puc_of(vm);

	search_frames(puc, memory, walk);

	/* New functions are worth a search of the globals, but not every one of them. */
	for (size_t i = 0; i < puc->cursors.count; i++) {
		addr_t registry =
			puc_registry(puc_heap_in(puc, memory), puc->cursors.items[i].state);
		struct backoff *searches = cache_get(&puc->registries, registry);
		int64_t now = clock_now();

		if (!searches)
			searches = cache_put(&puc->registries, registry);
		if (!registry || !backoff_is_due(searches, now))
			continue;
		backoff_postpone(searches, LUA_SEARCH_BACKOFF, now);
		search_globals(puc, registry);
	}
}
