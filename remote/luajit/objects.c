#include "remote/luajit/objects.h"

#include <string.h>

enum {
	STACK_SPARE = 16 * LJ_SLOT, /* a call may put a frame just above maxstack */
	STATUS_YIELDED = 1,
	FIELD_NODES_MAX = 8192,
	FIELD_NAME_MAX = 64,
};

uint64_t lj_header_uint(struct lj_heap heap, const uint8_t *header, enum luajit_field field,
			size_t size)
{
	uint64_t value = 0;

	if (lj_offset(heap, field) <= LJ_HEADER_MAX - size)
		memcpy(&value, header + lj_offset(heap, field), size);
	return value;
}

addr_t lj_header_ref(struct lj_heap heap, const uint8_t *header, enum luajit_field field)
{
	return lj_header_uint(heap, header, field, lj_is_gc64(heap) ? 8 : 4);
}

bool lj_read_header(struct lj_heap heap, addr_t object, enum lj_type type, uint8_t *header,
		    size_t size)
{
	return object && object % 4 == 0 && size <= LJ_HEADER_MAX &&
	       mem_read(heap.memory, object, header, size) &&
	       header[lj_offset(heap, LJ_OBJECT_TYPE)] == type;
}

addr_t lj_read_ref(struct lj_heap heap, addr_t address)
{
	return mem_number(heap.memory, address, lj_offset(heap, LJ_REF_SIZE));
}

bool lj_read_thread(struct lj_heap heap, addr_t address, struct lj_thread *thread)
{
	uint8_t header[LJ_HEADER_MAX];

	if (!lj_read_header(heap, address, LJ_THREAD, header, lj_offset(heap, LJ_L_CFRAME) + 8))
		return false;
	*thread = (struct lj_thread){
		.address = address,
		.g = lj_header_ref(heap, header, LJ_L_GLREF),
		.base = lj_header_uint(heap, header, LJ_L_BASE, 8),
		.stack = lj_header_ref(heap, header, LJ_L_STACK),
		.stack_limit = lj_header_ref(heap, header, LJ_L_MAXSTACK),
		.top = lj_header_uint(heap, header, LJ_L_TOP, 8),
		.is_suspended = lj_header_uint(heap, header, LJ_L_STATUS, 1) == STATUS_YIELDED,
		.stack_end = lj_header_ref(heap, header, LJ_L_MAXSTACK) + STACK_SPARE,
		.globals = lj_header_ref(heap, header, LJ_L_ENV),
		.cframe = lj_header_uint(heap, header, LJ_L_CFRAME, 8) & ~(addr_t)LJ_CFRAME_FLAGS,
	};
	/* A thread poses as a C function, for the frame at the bottom of its stack. */
	return lj_header_uint(heap, header, LJ_FUNC_FFID, 1) == LJ_FFID_C;
}

bool lj_read_current_thread(struct lj_heap heap, addr_t g, struct lj_thread *thread)
{
	return g && layout_has(heap.layout, LJ_G_CUR_L) &&
	       lj_read_thread(heap, lj_read_ref(heap, g + lj_offset(heap, LJ_G_CUR_L)), thread) &&
	       thread->g == g;
}

bool lj_read_function(struct lj_heap heap, addr_t address, struct lj_function *function)
{
	uint8_t header[LJ_HEADER_MAX];

	if (!lj_read_header(heap, address, LJ_FUNCTION, header, lj_offset(heap, LJ_FUNC_UPVALUES)))
		return false;
	*function = (struct lj_function){
		.ffid = (uint8_t)lj_header_uint(heap, header, LJ_FUNC_FFID, 1),
		.upvalue_count = (uint8_t)lj_header_uint(heap, header, LJ_FUNC_UPVALUE_COUNT, 1),
		.bytecode = lj_header_ref(heap, header, LJ_FUNC_PC),
	};
	if (function->ffid == LJ_FFID_LUA)
		function->proto = function->bytecode - lj_offset(heap, LJ_PROTO_SIZE);
	return true;
}

addr_t lj_upvalue_slot(struct lj_heap heap, addr_t function, unsigned index)
{
	addr_t upvalue = lj_read_ref(heap, function + lj_offset(heap, LJ_FUNC_UPVALUES) +
						   index * lj_offset(heap, LJ_REF_SIZE));

	return upvalue ? lj_read_ref(heap, upvalue + lj_offset(heap, LJ_UPVALUE_POINTER)) : 0;
}

bool lj_read_upvalue(struct lj_heap heap, addr_t function, unsigned index, uint64_t *value)
{
	addr_t slot = lj_upvalue_slot(heap, function, index);

	return slot && mem_u64(heap.memory, slot, value);
}

addr_t lj_c_upvalue_slot(struct lj_heap heap, addr_t function, unsigned index)
{
	return function + lj_offset(heap, LJ_FUNC_C) + sizeof(addr_t) + (addr_t)index * LJ_SLOT;
}

bool lj_read_string(struct lj_heap heap, addr_t address, char *text, size_t size)
{
	uint8_t header[LJ_HEADER_MAX];

	if (!lj_read_header(heap, address, LJ_STRING, header, lj_offset(heap, LJ_STRING_TEXT)))
		return false;

	size_t length = lj_header_uint(heap, header, LJ_STRING_LENGTH, 4);
	if (length >= size)
		length = size - 1;
	text[length] = '\0';
	return mem_read(heap.memory, address + lj_offset(heap, LJ_STRING_TEXT), text, length);
}

bool lj_read_table(struct lj_heap heap, addr_t address, struct lj_table *table)
{
	uint8_t header[LJ_HEADER_MAX];

	if (!lj_read_header(heap, address, LJ_TABLE, header,
			    lj_offset(heap, LJ_TABLE_HASH_MASK) + 4))
		return false;
	*table = (struct lj_table){
		.metatable = lj_header_ref(heap, header, LJ_TABLE_METATABLE),
		.array = lj_header_ref(heap, header, LJ_TABLE_ARRAY),
		.nodes = lj_header_ref(heap, header, LJ_TABLE_NODES),
		.array_size = (uint32_t)lj_header_uint(heap, header, LJ_TABLE_ARRAY_SIZE, 4),
		.node_count = (uint32_t)lj_header_uint(heap, header, LJ_TABLE_HASH_MASK, 4) + 1,
	};
	return true;
}

uint64_t lj_find_field(struct lj_heap heap, addr_t table, const char *wanted)
{
	char key[FIELD_NAME_MAX];
	struct lj_table fields;
	struct lj_node node;

	if (!lj_read_table(heap, table, &fields))
		return 0;
	for (size_t i = 0; i < fields.node_count && i < FIELD_NODES_MAX; i++) {
		if (!mem_read(heap.memory, fields.nodes + i * sizeof node, &node, sizeof node) ||
		    lj_value_type(heap, node.key) != LJ_STRING)
			continue;
		if (lj_read_string(heap, lj_value_pointer(heap, node.key), key, sizeof key) &&
		    !strcmp(key, wanted))
			return node.value;
	}
	return 0;
}

addr_t lj_find_table(struct lj_heap heap, addr_t holder, const char *key)
{
	uint64_t value = lj_find_field(heap, holder, key);

	return lj_value_type(heap, value) == LJ_TABLE ? lj_value_pointer(heap, value) : 0;
}

addr_t lj_main_globals(struct lj_heap heap, addr_t g)
{
	return lj_read_ref(heap, g + lj_offset(heap, LJ_G_MAIN_THREAD) + lj_offset(heap, LJ_L_ENV));
}

/* The global state holds the registry as a value. */
addr_t lj_find_registry(struct lj_heap heap, addr_t g)
{
	addr_t end = g + lj_offset(heap, LJ_G_DISPATCH);
	uint64_t value;

	for (addr_t field = g; field < end; field += LJ_SLOT)
		if (mem_u64(heap.memory, field, &value) && lj_value_type(heap, value) == LJ_TABLE &&
		    lj_find_field(heap, lj_value_pointer(heap, value), "_LOADED"))
			return lj_value_pointer(heap, value);
	return 0;
}
