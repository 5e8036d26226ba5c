/* locals.c - the arguments and locals of PUC Lua's frames. */
#include <string.h>

#include "remote/lua/values.h"
#include "remote/puc/vm.h"

enum {
	TYPE_BOOLEAN = 1,
	TYPE_LIGHT_USERDATA = 2,
	SHORT_LENGTH = 11, /* offset, in a string */
	LONG_LENGTH = 16,
};

struct reader {
	struct lua_value_reader values;
	struct puc_heap heap;
	struct vm *vm;
	bool shows_values;
};

static struct lua_value decode_string(struct puc_heap heap, struct puc_value slot)
{
	struct lua_value value = { LUA_VALUE_STRING,
				   .address = puc_string_text(heap, slot.payload) };
	bool is_short = puc_minor(heap) >= 3 && !puc_variant(slot);
	uint64_t length;

	if (!value.address ||
	    !mem_uint(heap.memory, slot.payload + (is_short ? SHORT_LENGTH : LONG_LENGTH),
		      is_short ? 1 : sizeof length, &length))
		return (struct lua_value){ .kind = LUA_VALUE_BROKEN };
	value.length = length;
	return value;
}

/* 5.3 brought integers as the second variant of numbers, and 5.4 made them the first. */
static struct lua_value decode_number(struct puc_heap heap, struct puc_value slot)
{
	bool is_integer =
		puc_minor(heap) >= 3 && puc_variant(slot) == (puc_minor(heap) == 3 ? 1 : 0);
	struct lua_value value = { is_integer ? LUA_VALUE_INTEGER : LUA_VALUE_FLOAT,
				   .integer = (int64_t)slot.payload };

	memcpy(&value.number, &slot.payload, sizeof value.number);
	return value;
}

static struct lua_value decode(struct puc_heap heap, struct puc_value slot)
{
	static const char *const words[PUC_TYPE_MASK + 1] = {
		[TYPE_LIGHT_USERDATA] = "userdata",
		[PUC_FUNCTION] = "function",
		[PUC_USERDATA] = "userdata",
		[PUC_THREAD] = "thread",
	};
	const char *word = words[slot.tag & PUC_TYPE_MASK];
	bool is_true = puc_minor(heap) >= 4 ? puc_variant(slot) : (uint32_t)slot.payload;

	switch (slot.tag & PUC_TYPE_MASK) {
	case PUC_NIL:
		return (struct lua_value){ .kind = LUA_VALUE_NIL };
	case TYPE_BOOLEAN:
		return (struct lua_value){ LUA_VALUE_WORD, .word = is_true ? "true" : "false" };
	case PUC_NUMBER:
		return decode_number(heap, slot);
	case PUC_STRING:
		return decode_string(heap, slot);
	case PUC_TABLE:
		if (!layout_has(heap.layout, LUA_TABLE_NODES) ||
		    !puc_is_object(heap, slot.payload, PUC_TABLE))
			return (struct lua_value){ .kind = LUA_VALUE_BROKEN };
		return (struct lua_value){ LUA_VALUE_TABLE, .address = slot.payload };
	default:
		return (struct lua_value){ word ? LUA_VALUE_WORD : LUA_VALUE_BROKEN, .word = word };
	}
}

static bool read_entry(const struct lua_value_reader *values, addr_t address, size_t index,
		       struct lua_value *key, struct lua_value *value)
{
	struct puc_heap heap = CONTAINER_OF(values, struct reader, values)->heap;
	struct puc_value raw_key, raw_value;
	struct puc_table table;

	if (!puc_read_table(heap, address, &table))
		return false;
	if (index < table.array_count) {
		if (!puc_read_item(heap, &table, index, &raw_value))
			return false;
		*key = (struct lua_value){ LUA_VALUE_INTEGER, .integer = (int64_t)index + 1 };
		*value = decode(heap, raw_value);
		return true;
	}
	index -= table.array_count;
	if (index >= table.node_count || !puc_read_node(heap, &table, index, &raw_key, &raw_value))
		return false;
	*value = decode(heap, raw_value);
	*key = value->kind == LUA_VALUE_NIL ? *value : decode(heap, raw_key);
	return true;
}

/* Each has a name and a stretch of the code.  The arguments come first, and start with it. */
static bool variables_fit(struct puc_heap heap, const struct puc_proto *proto)
{
	struct puc_scope scope = puc_scope_at(heap, proto, 0);
	size_t instructions = (proto->code.end - proto->code.start) / PUC_INSTRUCTION;
	struct puc_variable variable;

	for (size_t i = 0; i < scope.count; i++)
		if (!puc_read_variable(heap, proto->address, i, &variable) ||
		    !puc_is_object(heap, variable.name, PUC_STRING) ||
		    variable.end > instructions ||
		    variable.start > (i < scope.parameters ? 0 : variable.end))
			return false;
	return scope.parameters <= scope.count;
}

static void add_frame(const struct reader *reader, struct walk *walk,
		      const struct script_frame *frame)
{
	struct puc_heap heap = reader->heap;
	char name[LOCAL_NAME_SIZE];
	struct puc_proto proto;

	if (!puc_read_proto(heap, frame->code, &proto) ||
	    !puc_count(heap, proto.address, LUA_PROTO_LOCALS_SIZE) ||
	    !checks_note(reader->vm, CHECK_LUA_VARIABLES, variables_fit(heap, &proto)))
		return;
	for (struct puc_scope scope = puc_scope_at(heap, &proto, frame->position);
	     puc_next_in_scope(heap, &scope);) {
		addr_t address = frame->detail[LUA_DETAIL_BASE] + scope.slot * PUC_SLOT;

		/* "(for state)" is no name. */
		if (!puc_read_string(heap, scope.variable.name, name, sizeof name) ||
		    name[0] == '(')
			continue;

		struct local *local =
			locals_add(&walk->locals, script_frame_key(frame), name, scope.is_argument);
		struct puc_value value;
		if (!local)
			return;
		local->is_known =
			reader->shows_values &&
			mem_read(heap.memory, address, &value, PUC_TAG + 1) &&
			lua_value_show(&reader->values, decode(heap, value), &local->value);
	}
}

static addr_t find_math(struct puc_heap heap, addr_t state)
{
	addr_t modules = puc_find_field(heap, puc_registry(heap, state), "_LOADED").payload;

	return puc_find_field(heap, modules, "math").payload;
}

void puc_read_locals(struct vm *vm, struct walk *walk)
{
	struct puc *puc = puc_of(vm);
	struct puc_heap heap = puc_heap_in(puc, walk->in.memory);
	struct reader reader = { { heap.memory, puc_minor(heap) >= 3, read_entry },
				 heap,
				 .vm = vm };

	if (!puc->cursors.count)
		return;
	reader.shows_values = CHECKS_PASS(
		vm, CHECK_LUA_VALUES,
		lua_values_fit(&reader.values, find_math(heap, puc->cursors.items[0].state)));
	for (struct walk_cursor cursor = { 0 }; walk_next_frame(walk, vm, &cursor);) {
		const struct script_frame *frame = &walk->script.items[cursor.index];

		if (!frame->marker && frame->kind == PUC_FRAME_LUA)
			add_frame(&reader, walk, frame);
	}
}
