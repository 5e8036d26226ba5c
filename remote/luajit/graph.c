#include "remote/luajit/graph.h"

#include <string.h>

#include "remote/lua/reach.h"
#include "remote/luajit/sizes.h"
#include "remote/luajit/snapshot.h"

enum {
	FRAMES_NAMED_MAX = 64,
	BOTTOM_FRAME_MAX = 2 * LJ_SLOT,
	MARK_FIXED = 0x20,
};

static enum lua_kind kind_of(uint32_t type)
{
	static const uint8_t kinds[] = {
		[LJ_STRING] = LUA_KIND_STRING,     [LJ_UPVALUE] = LUA_KIND_UPVALUE,
		[LJ_THREAD] = LUA_KIND_THREAD,     [LJ_PROTO] = LUA_KIND_CODE,
		[LJ_FUNCTION] = LUA_KIND_FUNCTION, [LJ_TRACE] = LUA_KIND_CODE,
		[LJ_CDATA] = LUA_KIND_CDATA,       [LJ_TABLE] = LUA_KIND_TABLE,
		[LJ_USERDATA] = LUA_KIND_USERDATA,
	};

	return type >= LJ_STRING && type < ARRAY_SIZE(kinds) ? kinds[type] : LUA_KIND_COUNT;
}

static struct lua_object object_of(struct lj_heap heap, uint64_t value)
{
	enum lua_kind kind = kind_of(lj_value_type(heap, value));
	addr_t address = lj_value_pointer(heap, value);

	/* The empty string is part of the global state, and may not be aligned there. */
	if (kind == LUA_KIND_COUNT || (kind == LUA_KIND_STRING && address % LUA_OBJECT_ALIGNMENT))
		return (struct lua_object){ 0 };
	return (struct lua_object){ address, kind };
}

static uint8_t type_at(struct lj_heap heap, addr_t address)
{
	uint8_t type;

	return mem_u8(heap.memory, address + lj_offset(heap, LJ_OBJECT_TYPE), &type) ? type
										     : LJ_NIL;
}

static enum lua_kind kind_at(struct lua_graph *graph, addr_t address)
{
	return kind_of(type_at(CONTAINER_OF(graph, struct lj_graph, graph)->heap, address));
}

/* One object that is being opened. */
struct opening {
	struct lj_graph *graph;
	struct lj_heap heap;
	struct lua_reach *reach;
	addr_t address;
	struct lua_opened *opened;
};

static void add_table(const struct opening *opening, addr_t table, enum lua_hold hold)
{
	lua_reach_add(opening->reach, (struct lua_object){ table, LUA_KIND_TABLE }, hold);
}

static void add_values(const struct opening *opening, addr_t first, size_t count)
{
	size_t allowed = lua_reach_allow(opening->reach, count);
	uint64_t value;

	for (size_t i = 0; i < allowed; i++) {
		struct lua_link link = { LUA_HOLD_PART, .slot = first + i * LJ_SLOT,
					 .slot_size = LJ_SLOT };

		if (!mem_u64(opening->heap.memory, link.slot, &value))
			return;
		lua_reach_add_link(opening->reach, object_of(opening->heap, value), &link);
	}
}

static bool open_string(const struct opening *opening)
{
	uint8_t mark;

	opening->opened->text = opening->address + lj_offset(opening->heap, LJ_STRING_TEXT);
	opening->opened->size = lj_string_size(opening->heap, opening->address);
	opening->opened->is_fixed =
		mem_u8(opening->heap.memory,
		       opening->address + lj_offset(opening->heap, LJ_REF_SIZE), &mark) &&
		mark & MARK_FIXED;
	return true;
}

static bool read_mode(struct lua_graph *base, addr_t metatable, char *mode, size_t size)
{
	struct lj_heap heap = CONTAINER_OF(base, struct lj_graph, graph)->heap;
	struct lua_object field = object_of(heap, lj_find_field(heap, metatable, "__mode"));

	return lj_read_string(heap, field.address, mode, size);
}

static void add_entries(const struct opening *opening, const struct lj_table *table,
			unsigned weakness)
{
	struct lj_heap heap = opening->heap;
	struct lua_entry entry = { .node_count = table->node_count,
				   .weakness = weakness,
				   .slot_size = offsetof(struct lj_node, links) };
	struct lj_node node;

	size_t items = lua_reach_allow(opening->reach, table->array_size);
	for (size_t i = 0; i < items; i++) {
		if (!mem_u64(heap.memory, table->array + i * LJ_SLOT, &node.value))
			break;
		entry.value = object_of(heap, node.value);
		lua_reach_add_entry(opening->reach, &entry);
	}

	size_t nodes = lua_reach_allow(opening->reach, table->node_count);
	for (size_t i = 0; i < nodes; i++) {
		entry.slot = table->nodes + i * sizeof node;
		if (!mem_read(heap.memory, entry.slot, &node, sizeof node))
			return;
		/* The key of an empty node may have been freed. */
		if (lj_value_type(heap, node.value) == LJ_NIL)
			continue;
		entry.key = object_of(heap, node.key);
		entry.value = object_of(heap, node.value);
		entry.key_text = lj_value_type(heap, node.key) == LJ_STRING
					 ? entry.key.address + lj_offset(heap, LJ_STRING_TEXT)
					 : 0;
		lua_reach_add_entry(opening->reach, &entry);
	}
}

static bool open_table(const struct opening *opening)
{
	struct lj_table table;

	if (!lj_read_table(opening->heap, opening->address, &table))
		return false;
	opening->opened->size = lj_table_size(opening->heap, opening->address, &table);
	add_table(opening, table.metatable, LUA_HOLD_METATABLE);

	unsigned weakness = lua_reach_weakness(opening->reach, table.metatable);
	bool is_wanted = lua_reach_enter_table(opening->reach, weakness);
	if (is_wanted)
		add_entries(opening, &table, weakness);
	return true;
}

/* Functions and userdata keep their environment where a table keeps its array. */
static void add_environment(const struct opening *opening)
{
	addr_t field = opening->address + lj_offset(opening->heap, LJ_TABLE_ARRAY);

	add_table(opening, lj_read_ref(opening->heap, field), LUA_HOLD_ENVIRONMENT);
}

static struct lua_link variable_of(struct lj_heap heap, const struct lj_proto *proto,
				   const char *name)
{
	return (struct lua_link){ LUA_HOLD_VARIABLE, .name = name,
				  .chunk_text =
					  proto->chunk_name + lj_offset(heap, LJ_STRING_TEXT) };
}

static void add_upvalues(const struct opening *opening, const struct lj_function *function)
{
	struct lj_heap heap = opening->heap;
	addr_t first = opening->address + lj_offset(heap, LJ_FUNC_UPVALUES);
	struct lj_proto proto = { 0 };
	bool has_names = lua_reach_wants_names(opening->reach) && function->upvalue_count &&
			 lj_read_proto(heap, function->proto, &proto) && proto.upvalue_names;
	addr_t cursor = proto.upvalue_names;
	char name[LJ_NAME_MAX];

	for (unsigned i = 0; i < function->upvalue_count; i++) {
		addr_t upvalue = lj_read_ref(heap, first + i * lj_offset(heap, LJ_REF_SIZE));

		has_names = has_names && lj_next_name(heap, &cursor, name);

		struct lua_link link = variable_of(heap, &proto, has_names ? name : "");
		lua_reach_add_link(opening->reach, (struct lua_object){ upvalue, LUA_KIND_UPVALUE },
				   &link);
	}
}

static void add_code(const struct opening *opening, addr_t address)
{
	struct lua_link link = { .hold = LUA_HOLD_CODE };
	struct lj_proto proto;

	if (lua_reach_wants_names(opening->reach) && lj_read_proto(opening->heap, address, &proto))
		link.chunk_text = proto.chunk_name + lj_offset(opening->heap, LJ_STRING_TEXT);
	lua_reach_add_link(opening->reach, (struct lua_object){ address, LUA_KIND_CODE }, &link);
}

static bool open_function(const struct opening *opening)
{
	struct lj_heap heap = opening->heap;
	struct lj_function function;

	if (!lj_read_function(heap, opening->address, &function))
		return false;
	opening->opened->size = lj_function_size(heap, &function);
	add_environment(opening);
	if (!function.proto) {
		add_values(opening, lj_c_upvalue_slot(heap, opening->address, 0),
			   function.upvalue_count);
		return true;
	}
	add_code(opening, function.proto);
	add_upvalues(opening, &function);
	return true;
}

static bool open_upvalue(const struct opening *opening)
{
	addr_t field = opening->address + lj_offset(opening->heap, LJ_UPVALUE_POINTER);

	opening->opened->size = lj_upvalue_size(opening->heap);
	add_values(opening, lj_read_ref(opening->heap, field), 1);
	return true;
}

static bool open_userdata(const struct opening *opening)
{
	addr_t field = opening->address + lj_offset(opening->heap, LJ_TABLE_METATABLE);

	opening->opened->size = lj_userdata_size(opening->heap, opening->address);
	add_environment(opening);
	add_table(opening, lj_read_ref(opening->heap, field), LUA_HOLD_METATABLE);
	return true;
}

static bool open_cdata(const struct opening *opening)
{
	opening->opened->size =
		lj_cdata_size(opening->heap, opening->address, opening->graph->c_types);
	return true;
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

static bool open_frame(struct lua_graph *graph, struct lua_reach *reach,
		       const struct script_frame *frame)
{
	struct lj_heap heap = CONTAINER_OF(graph, struct lj_graph, graph)->heap;
	addr_t base = frame->detail[LUA_DETAIL_BASE];
	struct lj_proto proto;
	uint64_t value;

	if (frame->marker || frame->kind != LJ_FRAME_LUA ||
	    !lj_read_proto(heap, frame->code, &proto))
		return false;
	for (struct lj_scope scope = lj_scope_at(&proto, frame->position);
	     base && lj_next_in_scope(heap, &scope);) {
		struct lua_link link = variable_of(heap, &proto, scope.local.name);
		bool is_parameter = scope.slot < proto.parameter_count;

		link.slot = base + scope.slot * LJ_SLOT;
		link.slot_size = LJ_SLOT;
		if (!mem_u64(heap.memory, link.slot, &value))
			break;
		link.is_definition =
			!is_parameter && is_definition(heap, &proto, &scope.local, value);
		link.is_borrowed = is_parameter ||
				   (frame->compiled && lj_value_type(heap, value) == LJ_FUNCTION);
		lua_reach_add_link(reach, object_of(heap, value), &link);
	}
	return true;
}

/* The outermost variable that holds a value is more likely its owner than a parameter is. */
static void add_frames(const struct opening *opening)
{
	struct script_frame frames[FRAMES_NAMED_MAX];
	size_t count = lj_list_frames(opening->graph->lj, opening->heap.memory, opening->address,
				      frames, ARRAY_SIZE(frames));

	for (size_t i = lua_reach_allow(opening->reach, count); i > 0; i--)
		open_frame(&opening->graph->graph, opening->reach, &frames[i - 1]);
}

/* Without GC64, a frame's function has the link in place of its tag. */
static void add_untagged_functions(const struct opening *opening, addr_t first, size_t count)
{
	size_t allowed = lua_reach_allow(opening->reach, count);

	for (size_t i = 0; i < allowed; i++) {
		struct lua_object object = lua_graph_object_at(
			&opening->graph->graph, lj_read_ref(opening->heap, first + i * LJ_SLOT));
		uint64_t value;

		if (object.kind == LUA_KIND_FUNCTION &&
		    mem_u64(opening->heap.memory, first + i * LJ_SLOT, &value) &&
		    lj_value_type(opening->heap, value) > LJ_USERDATA)
			lua_reach_add(opening->reach, object, LUA_HOLD_PART);
	}
}

/* The collector clears the unused part of a stack before it frees anything, so all of it is safe
 * to follow.  Of a thread that is running, we cannot tell which part is in use. */
static bool open_thread(const struct opening *opening)
{
	struct lj_thread thread;

	if (!lj_read_thread(opening->heap, opening->address, &thread))
		return false;
	opening->opened->size = lj_thread_size(opening->heap, opening->address);
	add_table(opening, thread.globals, LUA_HOLD_ENVIRONMENT);
	if (lua_reach_wants_names(opening->reach))
		add_frames(opening);

	addr_t end = thread.cframe ? thread.stack_limit : thread.top;
	if (end > thread.stack)
		add_values(opening, thread.stack, (end - thread.stack) / LJ_SLOT);
	if (end > thread.stack && !lj_is_gc64(opening->heap))
		add_untagged_functions(opening, thread.stack, (end - thread.stack) / LJ_SLOT);
	return true;
}

static bool find_start(struct lua_graph *graph, addr_t address, addr_t *chunk_text, int32_t *line)
{
	struct lj_heap heap = CONTAINER_OF(graph, struct lj_graph, graph)->heap;
	struct lj_thread thread;
	struct lj_function function;
	struct lj_proto proto;
	uint64_t value;

	if (!lj_read_thread(heap, address, &thread) || thread.is_suspended || thread.cframe ||
	    thread.base >= thread.top || thread.base > thread.stack + BOTTOM_FRAME_MAX ||
	    !mem_u64(heap.memory, thread.base, &value) || lj_value_type(heap, value) != LJ_FUNCTION)
		return false;
	if (!lj_read_function(heap, lj_value_pointer(heap, value), &function) ||
	    !lj_read_proto(heap, function.proto, &proto))
		return false;
	*chunk_text = proto.chunk_name + lj_offset(heap, LJ_STRING_TEXT);
	*line = proto.first_line;
	return true;
}

static void add_constant(const struct opening *opening, addr_t address)
{
	lua_reach_add(opening->reach, lua_graph_object_at(&opening->graph->graph, address),
		      LUA_HOLD_PART);
}

static bool open_proto(const struct opening *opening)
{
	struct lj_proto proto;

	if (!lj_read_proto(opening->heap, opening->address, &proto))
		return false;
	opening->opened->size = proto.size;
	add_constant(opening, proto.chunk_name);

	size_t count = lua_reach_allow(opening->reach, proto.object_count);
	for (uint32_t i = 0; i < count; i++)
		add_constant(opening, lj_proto_constant(opening->heap, &proto, i));
	return true;
}

static bool open_trace(const struct opening *opening)
{
	struct lj_trace trace;
	struct lj_ir ir;
	bool is_read = lj_trace_init(&trace, &opening->graph->lj->vm.layout, opening->heap.memory,
				     opening->address);

	if (!is_read)
		return false;
	opening->opened->size = lj_trace_size(opening->heap, &trace);

	size_t count = lua_reach_allow(opening->reach, LJ_REF_BIAS - trace.first_constant);
	for (uint32_t ref = trace.first_constant; ref < trace.first_constant + count; ref++)
		if (lj_read_ir(opening->heap, &trace, ref, &ir) && ir.op == LJ_IR_KGC)
			add_constant(opening, lj_ir_constant(opening->heap, &trace, ref));
	lj_trace_deinit(&trace);
	return true;
}

static bool open_object(struct lua_graph *base, struct lua_reach *reach, struct lua_object object,
			struct lua_opened *opened)
{
	static bool (*const openers[])(const struct opening *opening) = {
		[LJ_STRING] = open_string,     [LJ_UPVALUE] = open_upvalue,
		[LJ_THREAD] = open_thread,     [LJ_PROTO] = open_proto,
		[LJ_FUNCTION] = open_function, [LJ_TRACE] = open_trace,
		[LJ_CDATA] = open_cdata,       [LJ_TABLE] = open_table,
		[LJ_USERDATA] = open_userdata,
	};
	struct lj_graph *graph = CONTAINER_OF(base, struct lj_graph, graph);
	struct opening opening = { graph, graph->heap, reach, object.address, opened };
	uint8_t type = type_at(graph->heap, object.address);

	opened->next = lj_read_ref(graph->heap, object.address);
	if (type >= ARRAY_SIZE(openers) || !openers[type])
		return false;
	return kind_of(type) == object.kind && openers[type](&opening);
}

static void add_roots(struct lj_graph *graph)
{
	struct lj_heap heap = graph->heap;
	addr_t g = graph->g;
	addr_t main_thread = g + lj_offset(heap, LJ_G_MAIN_THREAD);
	addr_t globals = lj_main_globals(heap, g);
	addr_t registry = lj_find_registry(heap, g);

	lua_graph_add_root(&graph->graph, LUA_ROOT_MODULES,
			   object_of(heap, lj_find_field(heap, registry, "_LOADED")));
	lua_graph_add_root(&graph->graph, LUA_ROOT_GLOBALS,
			   (struct lua_object){ globals, LUA_KIND_TABLE });
	lua_graph_add_root(&graph->graph, LUA_ROOT_MAIN_THREAD,
			   (struct lua_object){ main_thread, LUA_KIND_THREAD });
	lua_graph_add_root(&graph->graph, LUA_ROOT_REGISTRY,
			   (struct lua_object){ registry, LUA_KIND_TABLE });
}

struct lj_graph lj_graph_in(struct luajit *lj, struct memory *memory)
{
	return (struct lj_graph){
		{ memory, .open = open_object, .open_frame = open_frame, .find_start = find_start,
		  .kind_at = kind_at, .read_mode = read_mode },
		lj,
		.heap = lj_heap_in(lj, memory),
	};
}

void lj_graph_init(struct lj_graph *graph, struct luajit *lj, addr_t g)
{
	struct block_cache *blocks = block_cache_create(lj->vm.space->memory);

	*graph = lj_graph_in(lj, block_cache_memory(blocks));
	graph->graph.blocks = blocks;
	graph->g = g;
	add_roots(graph);
}
