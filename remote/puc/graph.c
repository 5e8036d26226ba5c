#include "remote/puc/graph.h"

#include <string.h>
#include <sys/param.h>

#include "remote/lua/reach.h"
#include "remote/puc/shapes.h"

enum {
	FRAMES_NAMED_MAX = 64,
	NAME_SIZE = 64,
	VALUE_SIZE = PUC_TAG + 1,
	ENTRY_SIZE = PUC_SLOT + WORD, /* A node's key ends one word behind its value. */
	TAG_MAX = 0x3f,
	CLOSURE_ENVIRONMENT = 24, /* in 5.1 */
	THREAD_GLOBALS = 120,     /* in 5.1 */
};

static enum lua_kind kind_of(uint8_t tag)
{
	static const uint8_t kinds[] = {
		[PUC_STRING] = LUA_KIND_STRING,     [PUC_TABLE] = LUA_KIND_TABLE,
		[PUC_FUNCTION] = LUA_KIND_FUNCTION, [PUC_USERDATA] = LUA_KIND_USERDATA,
		[PUC_THREAD] = LUA_KIND_THREAD,
	};
	uint8_t type = tag & PUC_TYPE_MASK;

	return type >= PUC_STRING && type < ARRAY_SIZE(kinds) ? kinds[type] : LUA_KIND_COUNT;
}

static struct lua_object object_of(struct puc_value value)
{
	enum lua_kind kind = kind_of(value.tag);

	if (kind == LUA_KIND_COUNT)
		return (struct lua_object){ 0 };
	return (struct lua_object){ value.payload,
				    puc_is_light_function(value) ? LUA_KIND_LIGHT_FUNCTION : kind };
}

/* An object's header has its tag where a value has. */
static struct puc_value header_at(struct puc_heap heap, addr_t address)
{
	return (struct puc_value){ address, puc_read_value(heap, address).tag };
}

static enum lua_kind kind_in(struct puc_heap heap, addr_t address)
{
	uint8_t tag = header_at(heap, address).tag;

	if (tag == puc_shape(heap)->proto_tag)
		return LUA_KIND_CODE;
	if (tag == puc_shape(heap)->upvalue_tag && tag)
		return LUA_KIND_UPVALUE;
	return tag <= TAG_MAX ? kind_of(tag) : LUA_KIND_COUNT;
}

static enum lua_kind kind_at(struct lua_graph *graph, addr_t address)
{
	return kind_in(CONTAINER_OF(graph, struct puc_graph, graph)->heap, address);
}

/* One object that is being opened. */
struct opening {
	struct puc_graph *graph;
	struct puc_heap heap;
	struct lua_reach *reach;
	addr_t address;
	struct lua_opened *opened;
};

static void add_at(const struct opening *opening, addr_t field, enum lua_kind kind,
		   enum lua_hold hold)
{
	lua_reach_add(opening->reach, (struct lua_object){ puc_word(opening->heap, field), kind },
		      hold);
}

static void add_values(const struct opening *opening, addr_t first, size_t count)
{
	size_t allowed = lua_reach_allow(opening->reach, count);
	struct puc_value value;

	for (size_t i = 0; i < allowed; i++) {
		struct lua_link link = { LUA_HOLD_PART, .slot = first + i * PUC_SLOT,
					 .slot_size = VALUE_SIZE };

		if (!mem_read(opening->heap.memory, link.slot, &value, VALUE_SIZE))
			return;
		lua_reach_add_link(opening->reach, object_of(value), &link);
	}
}

static bool open_string(const struct opening *opening)
{
	opening->opened->text = puc_string_text(opening->heap, opening->address);
	puc_measure_string(opening->heap, opening->address, opening->opened);
	return true;
}

static bool read_mode(struct lua_graph *base, addr_t metatable, char *mode, size_t size)
{
	struct puc_heap heap = CONTAINER_OF(base, struct puc_graph, graph)->heap;
	struct puc_value field = puc_find_field(heap, metatable, "__mode");

	return puc_value_is(field, PUC_STRING) && puc_read_string(heap, field.payload, mode, size);
}

static void add_entries(const struct opening *opening, const struct puc_table *table,
			unsigned weakness)
{
	struct puc_heap heap = opening->heap;
	struct lua_entry entry = { .node_count = table->node_count,
				   .weakness = weakness,
				   .slot_size = ENTRY_SIZE };
	struct puc_value key, value;

	size_t items = lua_reach_allow(opening->reach, table->array_count);
	for (size_t i = 0; i < items && puc_read_item(heap, table, i, &value); i++) {
		entry.value = object_of(value);
		lua_reach_add_entry(opening->reach, &entry);
	}

	size_t nodes = lua_reach_allow(opening->reach, table->node_count);
	for (size_t i = 0; i < nodes && puc_read_node(heap, table, i, &key, &value); i++) {
		bool is_short_string = puc_value_is(key, PUC_STRING) && !puc_variant(key);

		/* The key of an empty node may have been freed. */
		if (puc_value_is(value, PUC_NIL))
			continue;
		entry.key = object_of(key);
		entry.value = object_of(value);
		entry.key_text =
			is_short_string ? key.payload + heap.layout->value[LUA_STRING_TEXT] : 0;
		/* A key of over 40 bytes is data, unless it names a function. */
		if (!is_short_string && puc_value_is(key, PUC_STRING) &&
		    puc_value_is(value, PUC_FUNCTION))
			entry.key_text = puc_string_text(heap, key.payload);
		entry.slot = table->nodes + i * heap.layout->value[LUA_NODE_SIZE];
		lua_reach_add_entry(opening->reach, &entry);
	}
}

static bool open_table(const struct opening *opening)
{
	struct puc_table table;

	if (!layout_has(opening->heap.layout, LUA_TABLE_NODES) ||
	    !puc_read_table(opening->heap, opening->address, &table))
		return false;
	opening->opened->size = puc_table_size(opening->heap, opening->graph->space, &table);
	lua_reach_add(opening->reach, (struct lua_object){ table.metatable, LUA_KIND_TABLE },
		      LUA_HOLD_METATABLE);

	unsigned weakness = lua_reach_weakness(opening->reach, table.metatable);
	bool is_wanted = lua_reach_enter_table(opening->reach, weakness);
	if (is_wanted)
		add_entries(opening, &table, weakness);
	return true;
}

/* `name` is a string, or 0. */
static void add_variable(const struct opening *opening, struct lua_object object, addr_t proto,
			 addr_t name, struct lua_link link)
{
	struct puc_heap heap = opening->heap;
	char text[NAME_SIZE];

	if (lua_reach_wants_names(opening->reach) &&
	    puc_read_string(heap, name, text, sizeof text)) {
		link.name = text;
		link.hold = strcmp(text, "_ENV") ? LUA_HOLD_VARIABLE : LUA_HOLD_PART;
		link.chunk_text = puc_string_text(heap, puc_pointer(heap, proto, LUA_PROTO_SOURCE));
	}
	lua_reach_add_link(opening->reach, object, &link);
}

static void add_upvalues(const struct opening *opening, addr_t proto, addr_t first, size_t count)
{
	struct puc_heap heap = opening->heap;
	addr_t names = puc_pointer(heap, proto, LUA_PROTO_UPVALUES);
	size_t name_count = puc_count(heap, proto, LUA_PROTO_UPVALUES_SIZE);

	for (size_t i = 0; i < count; i++) {
		struct lua_object upvalue = { puc_word(heap, first + i * WORD), LUA_KIND_UPVALUE };
		addr_t name_at = names + i * puc_shape(heap)->upvalue_name_size;

		add_variable(opening, upvalue, proto, i < name_count ? puc_word(heap, name_at) : 0,
			     (struct lua_link){ .hold = LUA_HOLD_PART });
	}
}

static void add_code(const struct opening *opening, addr_t proto)
{
	struct puc_heap heap = opening->heap;
	struct lua_link link = { .hold = LUA_HOLD_CODE };

	if (lua_reach_wants_names(opening->reach))
		link.chunk_text = puc_string_text(heap, puc_pointer(heap, proto, LUA_PROTO_SOURCE));
	lua_reach_add_link(opening->reach, (struct lua_object){ proto, LUA_KIND_CODE }, &link);
}

static bool open_function(const struct opening *opening)
{
	struct puc_heap heap = opening->heap;
	addr_t header_size = (addr_t)heap.layout->value[LUA_CLOSURE_CODE] + WORD;
	struct puc_function function;
	uint8_t count;

	if (!puc_read_function(heap, header_at(heap, opening->address), &function) ||
	    !mem_u8(heap.memory, opening->address + puc_shape(heap)->upvalue_count, &count))
		return false;
	opening->opened->size = header_size + (size_t)count * (function.is_lua ? WORD : PUC_SLOT);
	if (puc_minor(heap) == 1)
		add_at(opening, opening->address + CLOSURE_ENVIRONMENT, LUA_KIND_TABLE,
		       LUA_HOLD_ENVIRONMENT);
	if (!function.is_lua) {
		add_values(opening, opening->address + header_size, count);
		return true;
	}
	add_code(opening, function.code);
	add_upvalues(opening, function.code, opening->address + header_size, count);
	return true;
}

static bool open_upvalue(const struct opening *opening)
{
	opening->opened->size = puc_shape(opening->heap)->upvalue_size;
	add_values(opening, puc_pointer(opening->heap, opening->address, LUA_UPVALUE_VALUE), 1);
	return true;
}

static bool open_userdata(const struct opening *opening)
{
	struct puc_heap heap = opening->heap;
	const struct puc_userdata_shape *shape = &puc_shape(heap)->userdata;
	addr_t address = opening->address;
	struct puc_value value = { puc_word(heap, address + shape->value), PUC_NIL };
	uint16_t count = 0;

	add_at(opening, address + shape->metatable, LUA_KIND_TABLE, LUA_HOLD_METATABLE);
	if (shape->environment)
		add_at(opening, address + shape->environment, LUA_KIND_TABLE, LUA_HOLD_ENVIRONMENT);
	if (shape->value && mem_u8(heap.memory, address + shape->value_tag, &value.tag))
		lua_reach_add(opening->reach, object_of(value), LUA_HOLD_PART);
	if (shape->values && mem_u16(heap.memory, address + shape->value_count, &count))
		add_values(opening, address + shape->values, count);
	opening->opened->size = (count ? shape->values + (size_t)count * PUC_SLOT : shape->size) +
				puc_word(heap, address + shape->length);
	return true;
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

static bool open_frame(struct lua_graph *base, struct lua_reach *reach,
		       const struct script_frame *frame)
{
	struct puc_graph *graph = CONTAINER_OF(base, struct puc_graph, graph);
	struct puc_heap heap = graph->heap;
	struct opening opening = { graph, heap, .reach = reach };
	struct puc_proto proto;

	if (frame->marker || frame->kind != PUC_FRAME_LUA ||
	    !puc_read_proto(heap, frame->code, &proto))
		return false;
	for (struct puc_scope scope = puc_scope_at(heap, &proto, frame->position);
	     puc_next_in_scope(heap, &scope);) {
		struct lua_link link = { LUA_HOLD_PART, .is_borrowed = scope.is_argument,
					 .slot = frame->detail[LUA_DETAIL_BASE] +
						 scope.slot * PUC_SLOT,
					 .slot_size = VALUE_SIZE };
		struct puc_value value = puc_read_value(heap, link.slot);

		link.is_definition = puc_value_is(value, PUC_FUNCTION) &&
				     is_definition(heap, &proto, scope.variable.start, value);
		add_variable(&opening, object_of(value), frame->code, scope.variable.name, link);
	}
	return true;
}

/* The outermost variable that holds a value is more likely its owner than a parameter is. */
static void add_frames(const struct opening *opening)
{
	struct puc_call calls[FRAMES_NAMED_MAX];
	size_t count = 0;

	for (addr_t at = puc_first_call(opening->heap, opening->address);
	     at && count < ARRAY_SIZE(calls); at = calls[count++].caller)
		if (!puc_read_call(opening->heap, opening->address, at, &calls[count]))
			break;
	for (size_t i = lua_reach_allow(opening->reach, count); i > 0; i--)
		open_frame(&opening->graph->graph, opening->reach, &calls[i - 1].frame);
}

static bool open_thread(const struct opening *opening)
{
	struct puc_heap heap = opening->heap;
	addr_t state = opening->address;
	bool waits = puc_is_suspended(heap, state);

	opening->opened->size = puc_thread_size(heap, state, opening->reach);
	if (!opening->opened->size)
		return false;
	if (puc_minor(heap) == 1)
		add_at(opening, state + THREAD_GLOBALS, LUA_KIND_TABLE, LUA_HOLD_ENVIRONMENT);
	if (lua_reach_wants_names(opening->reach))
		add_frames(opening);

	/* From 5.4, a Lua function that is running keeps values above the state's own top. */
	addr_t call = puc_first_call(heap, state);
	addr_t call_top = call && !waits && puc_minor(heap) >= 4
				  ? puc_pointer(heap, call + WORD, LUA_CI_FUNC)
				  : 0;
	addr_t top = MAX(puc_word(heap, state + PUC_THREAD_TOP), call_top);
	addr_t stack = puc_stack_start(heap, state);
	if (stack && top > stack)
		add_values(opening, stack, MIN(top - stack, opening->opened->size) / PUC_SLOT);
	return true;
}

/* For one of a prototype's arrays, whose records start with an object. */
static void add_parts(const struct opening *opening, enum lua_field array, enum lua_field count,
		      size_t record_size, enum lua_kind kind)
{
	addr_t first = puc_pointer(opening->heap, opening->address, array);
	size_t allowed =
		lua_reach_allow(opening->reach, puc_count(opening->heap, opening->address, count));

	for (size_t i = 0; i < allowed; i++)
		add_at(opening, first + i * record_size, kind, LUA_HOLD_PART);
}

static bool open_proto(const struct opening *opening)
{
	struct puc_heap heap = opening->heap;
	addr_t proto = opening->address;

	opening->opened->size = puc_proto_size(heap, proto);
	add_at(opening, proto + heap.layout->value[LUA_PROTO_SOURCE], LUA_KIND_STRING,
	       LUA_HOLD_PART);
	add_values(opening, puc_pointer(heap, proto, LUA_PROTO_CONSTANTS),
		   puc_count(heap, proto, LUA_PROTO_CONSTANTS_SIZE));
	add_parts(opening, LUA_PROTO_CHILDREN, LUA_PROTO_CHILDREN_SIZE, WORD, LUA_KIND_CODE);
	add_parts(opening, LUA_PROTO_LOCALS, LUA_PROTO_LOCALS_SIZE, sizeof(struct puc_variable),
		  LUA_KIND_STRING);
	add_parts(opening, LUA_PROTO_UPVALUES, LUA_PROTO_UPVALUES_SIZE,
		  puc_shape(heap)->upvalue_name_size, LUA_KIND_STRING);
	return true;
}

static bool open_object(struct lua_graph *base, struct lua_reach *reach, struct lua_object object,
			struct lua_opened *opened)
{
	static bool (*const openers[LUA_KIND_COUNT])(const struct opening *opening) = {
		[LUA_KIND_STRING] = open_string,     [LUA_KIND_TABLE] = open_table,
		[LUA_KIND_FUNCTION] = open_function, [LUA_KIND_USERDATA] = open_userdata,
		[LUA_KIND_THREAD] = open_thread,     [LUA_KIND_CODE] = open_proto,
		[LUA_KIND_UPVALUE] = open_upvalue,
	};
	struct puc_graph *graph = CONTAINER_OF(base, struct puc_graph, graph);
	struct opening opening = { graph, graph->heap, reach, object.address, opened };

	if (object.kind >= LUA_KIND_COUNT || !openers[object.kind])
		return false;

	/* It has no header then. */
	if (object.kind == LUA_KIND_UPVALUE && base->has_unlisted_upvalues)
		return open_upvalue(&opening);
	opened->next = puc_word(graph->heap, object.address);
	return kind_in(graph->heap, object.address) == object.kind &&
	       openers[object.kind](&opening);
}

struct puc_graph puc_graph_in(struct puc *puc, struct memory *memory)
{
	struct puc_heap heap = puc_heap_in(puc, memory);

	return (struct puc_graph){
		{ memory, .has_unlisted_upvalues = !puc_shape(heap)->upvalue_tag,
		  .has_ephemerons = puc_minor(heap) > 1, .open = open_object,
		  .open_frame = open_frame, .kind_at = kind_at, .read_mode = read_mode },
		puc->vm.space,
		.heap = heap,
	};
}

void puc_graph_init(struct puc_graph *graph, struct puc *puc, addr_t main_thread)
{
	struct block_cache *blocks = block_cache_create(puc->vm.space->memory);
	struct puc_heap heap = puc_heap_in(puc, block_cache_memory(blocks));
	addr_t registry = puc_registry(heap, main_thread);
	struct lua_object modules = object_of(puc_find_field(heap, registry, "_LOADED"));

	*graph = puc_graph_in(puc, heap.memory);
	graph->graph.blocks = blocks;
	graph->global = puc_pointer(heap, main_thread, LUA_L_G);
	lua_graph_add_root(&graph->graph, LUA_ROOT_MODULES, modules);
	lua_graph_add_root(&graph->graph, LUA_ROOT_GLOBALS,
			   object_of(puc_find_field(heap, modules.address, "_G")));
	lua_graph_add_root(&graph->graph, LUA_ROOT_MAIN_THREAD,
			   (struct lua_object){ main_thread, LUA_KIND_THREAD });
	lua_graph_add_root(&graph->graph, LUA_ROOT_REGISTRY,
			   (struct lua_object){ registry, LUA_KIND_TABLE });
}
