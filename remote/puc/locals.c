/* locals.c - the arguments and locals of PUC Lua's frames. */
#include <string.h>

#include "remote/puc/shapes.h"
#include "remote/puc/vm.h"

enum {
	TYPE_BOOLEAN = 1,
	TYPE_LIGHT_USERDATA = 2,
	SHORT_LENGTH = 11, /* offset, in a string */
	LONG_LENGTH = 16,
	EXTRA_COUNT_AFTER_POSITION = 12, /* in a CallInfo, from 5.4 */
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

struct lua_value puc_value_decode(struct puc_heap heap, struct puc_value slot)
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

static struct lua_value decode_at(struct puc_heap heap, addr_t address)
{
	struct puc_value slot;

	if (!mem_read(heap.memory, address, &slot, PUC_TAG + 1))
		return (struct lua_value){ .kind = LUA_VALUE_BROKEN };
	return puc_value_decode(heap, slot);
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
		*value = puc_value_decode(heap, raw_value);
		return true;
	}
	index -= table.array_count;
	if (index >= table.node_count || !puc_read_node(heap, &table, index, &raw_key, &raw_value))
		return false;
	*value = puc_value_decode(heap, raw_value);
	*key = value->kind == LUA_VALUE_NIL ? *value : puc_value_decode(heap, raw_key);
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

/* Before 5.4 they lie between the function and its base.  Since then the function and its fixed
 * arguments are copied above them, so the original function shows whether the count is right. */
static struct addr_range find_varargs(struct puc_heap heap, const struct script_frame *frame,
				      addr_t parameters)
{
	addr_t call = frame->detail[LUA_DETAIL_CALL],
	       function = puc_pointer(heap, call, LUA_CI_FUNC);
	addr_t fixed_size = (1 + parameters) * PUC_SLOT;
	uint32_t count;
	uint8_t is_vararg;

	if (puc_minor(heap) < 4)
		return (struct addr_range){ function + fixed_size, frame->detail[LUA_DETAIL_BASE] };
	if (!mem_u8(heap.memory, frame->code + heap.layout->value[LUA_PROTO_PARAMETERS] + 1,
		    &is_vararg) ||
	    !(is_vararg & 1) ||
	    !mem_u32(heap.memory,
		     call + heap.layout->value[LUA_CI_SAVEDPC] + EXTRA_COUNT_AFTER_POSITION,
		     &count))
		return (struct addr_range){ 0 };

	addr_t first = function - (addr_t)count * PUC_SLOT;
	bool is_right = puc_word(heap, first - fixed_size) == frame->detail[LUA_DETAIL_CLOSURE];
	return (struct addr_range){ first, is_right ? function : first };
}

static void add_varargs(const struct reader *reader, struct walk *walk,
			const struct script_frame *frame, const struct puc_proto *proto)
{
	struct puc_heap heap = reader->heap;
	struct addr_range slots =
		find_varargs(heap, frame, puc_scope_at(heap, proto, 0).parameters);
	size_t count = slots.start < slots.end ? (slots.end - slots.start) / PUC_SLOT : 0;
	struct lua_value values[VALUE_ENTRIES_MAX];

	for (size_t i = 0; i < count && i < VALUE_ENTRIES_MAX; i++)
		values[i] = decode_at(heap, slots.start + i * PUC_SLOT);
	lua_values_add_varargs(&reader->values, &walk->locals, script_frame_key(frame), values,
			       count);
}

static void add_upvalues(const struct reader *reader, struct walk *walk,
			 const struct script_frame *frame)
{
	struct puc_heap heap = reader->heap;
	addr_t first =
		frame->detail[LUA_DETAIL_CLOSURE] + heap.layout->value[LUA_CLOSURE_CODE] + WORD;
	addr_t names = puc_pointer(heap, frame->code, LUA_PROTO_UPVALUES);
	size_t count = puc_count(heap, frame->code, LUA_PROTO_UPVALUES_SIZE);
	char name[LOCAL_NAME_SIZE];

	for (size_t i = 0; i < count && i <= UINT8_MAX; i++) {
		addr_t slot =
			puc_pointer(heap, puc_word(heap, first + i * WORD), LUA_UPVALUE_VALUE);

		if (puc_read_string(heap,
				    puc_word(heap, names + i * puc_shape(heap)->upvalue_name_size),
				    name, sizeof name))
			lua_values_add_outer(&reader->values, &walk->locals,
					     script_frame_key(frame), name, decode_at(heap, slot));
	}
}

static void add_variables(const struct reader *reader, struct walk *walk,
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

		struct local *local = locals_add(&walk->locals, script_frame_key(frame), name,
						 scope.is_argument ? LOCAL_ARGUMENT : LOCAL_PLAIN);
		if (!local)
			return;
		local->is_known =
			reader->shows_values &&
			lua_value_show(&reader->values, decode_at(heap, address), &local->value);
	}
}

static void add_frame(const struct reader *reader, struct walk *walk,
		      const struct script_frame *frame)
{
	struct puc_proto proto;

	add_variables(reader, walk, frame);
	if (!reader->shows_values || !puc_read_proto(reader->heap, frame->code, &proto))
		return;
	/* Until a function has begun, its extra arguments may not have been moved. */
	if (frame->position > proto.code.start + PUC_INSTRUCTION)
		add_varargs(reader, walk, frame, &proto);
	add_upvalues(reader, walk, frame);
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
