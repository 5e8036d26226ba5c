#include "remote/luajit/sizes.h"

#include <sys/param.h>

/* Offsets from the end of an object's first reference. */
enum {
	MARK = 0,
	TABLE_COLOCATED = 3,
	USERDATA_TYPE = 2,
	CDATA_TYPE = 2,
};

/* Sizes, in references. */
enum {
	TABLE_REFS = 8,
	UPVALUE_REFS = 6,
	USERDATA_REFS = 6,
	CDATA_REFS = 2,
};

enum {
	STRING_ALIGNMENT = 4,
	NEW_STRING_LENGTH = 12, /* where it is since strings have ids, from the same place */
	COLOCATED_COUNT_MASK = 0x7f,
	COLOCATED_IS_OUTGROWN = 0x80,
	SNAPSHOT_ENTRY = 4,

	USERDATA_BUFFER = 3,
	BUFFER_NOT_OWNED = 6, /* flags in its pointer to a thread */

	MARK_VARIABLE_SIZE = 0x80,
	C_TYPE_SHIFT = 28,
	C_TYPE_LAST_WITH_SIZE = 5,
	C_TYPE_ATTRIBUTE = 8,
	C_ATTRIBUTES_MAX = 16,
	C_TYPES_CAPACITY = 12, /* an offset in the FFI's state */
};

static addr_t ref_size(struct lj_heap heap)
{
	return lj_offset(heap, LJ_REF_SIZE);
}

uint64_t lj_string_size(struct lj_heap heap, addr_t string)
{
	addr_t length_at = lj_offset(heap, LJ_STRING_LENGTH);
	uint64_t text_size = mem_number(heap.memory, string + length_at, sizeof(uint32_t)) + 1;
	bool is_padded = length_at == ref_size(heap) + NEW_STRING_LENGTH;

	return lj_offset(heap, LJ_STRING_TEXT) +
	       (is_padded ? roundup(text_size, STRING_ALIGNMENT) : text_size);
}

/* A small array is allocated with its table, and its room stays when it has moved out. */
uint64_t lj_table_size(struct lj_heap heap, addr_t address, const struct lj_table *table)
{
	uint64_t colocated = mem_number(heap.memory, address + ref_size(heap) + TABLE_COLOCATED, 1);
	bool has_own_array = !colocated || colocated & COLOCATED_IS_OUTGROWN;
	uint64_t slots =
		(colocated & COLOCATED_COUNT_MASK) + (has_own_array ? table->array_size : 0);
	uint64_t nodes = table->node_count > 1 ? table->node_count : 0;

	return TABLE_REFS * ref_size(heap) + slots * LJ_SLOT + nodes * sizeof(struct lj_node);
}

uint64_t lj_function_size(struct lj_heap heap, const struct lj_function *function)
{
	if (function->proto)
		return lj_offset(heap, LJ_FUNC_UPVALUES) + function->upvalue_count * ref_size(heap);
	return lj_c_upvalue_slot(heap, 0, function->upvalue_count);
}

uint64_t lj_upvalue_size(struct lj_heap heap)
{
	return UPVALUE_REFS * ref_size(heap);
}

/* The main thread ends where its global state begins.  The stack's size follows the C frame. */
uint64_t lj_thread_size(struct lj_heap heap, addr_t thread)
{
	addr_t slots_at = thread + lj_offset(heap, LJ_L_CFRAME) + sizeof(addr_t);

	return -lj_offset(heap, LJ_G_MAIN_THREAD) +
	       mem_number(heap.memory, slots_at, sizeof(uint32_t)) * LJ_SLOT;
}

/* The entries of its last snapshot come last, and then a position. */
uint64_t lj_trace_size(struct lj_heap heap, const struct lj_trace *trace)
{
	const struct lj_snapshot *last = &trace->snapshots[trace->snapshot_count - 1];

	return last->entries + (addr_t)last->entry_count * SNAPSHOT_ENTRY + ref_size(heap) -
	       trace->address;
}

uint64_t lj_userdata_size(struct lj_heap heap, addr_t userdata)
{
	addr_t header_size = USERDATA_REFS * ref_size(heap);
	addr_t length_at = userdata + lj_offset(heap, LJ_TABLE_ARRAY) + ref_size(heap);
	uint64_t size = header_size + mem_number(heap.memory, length_at, sizeof(uint32_t));
	struct lj_buffer buffer;

	if (mem_number(heap.memory, userdata + ref_size(heap) + USERDATA_TYPE, 1) !=
		    USERDATA_BUFFER ||
	    !mem_read(heap.memory, userdata + header_size, &buffer, sizeof buffer) ||
	    buffer.thread & BUFFER_NOT_OWNED)
		return size;
	return size + (buffer.end - buffer.start);
}

/* Two words and two links, and then the name. */
static addr_t c_type_size(struct lj_heap heap)
{
	return roundup(3 * sizeof(uint32_t), ref_size(heap)) + ref_size(heap);
}

static uint64_t c_value_size(struct lj_heap heap, addr_t c_types, uint16_t id)
{
	addr_t table = mem_number(heap.memory, c_types, sizeof table);
	struct {
		uint32_t info, size;
	} type;

	for (int i = 0; i < C_ATTRIBUTES_MAX; i++) {
		if (!mem_read(heap.memory, table + id * c_type_size(heap), &type, sizeof type))
			return 0;
		if (type.info >> C_TYPE_SHIFT <= C_TYPE_LAST_WITH_SIZE)
			return type.size;
		if (type.info >> C_TYPE_SHIFT != C_TYPE_ATTRIBUTE)
			break;
		id = (uint16_t)type.info;
	}
	return sizeof(addr_t);
}

uint64_t lj_cdata_size(struct lj_heap heap, addr_t cdata, addr_t c_types)
{
	uint64_t id =
		mem_number(heap.memory, cdata + ref_size(heap) + CDATA_TYPE, sizeof(uint16_t));
	struct {
		uint16_t offset, overhead;
		uint32_t length;
	} prefix;

	if (!(mem_number(heap.memory, cdata + ref_size(heap) + MARK, 1) & MARK_VARIABLE_SIZE))
		return CDATA_REFS * ref_size(heap) + c_value_size(heap, c_types, (uint16_t)id);
	if (!mem_read(heap.memory, cdata - sizeof prefix, &prefix, sizeof prefix))
		return 0;
	return (uint64_t)prefix.length + prefix.overhead;
}

uint64_t lj_c_types_size(struct lj_heap heap, addr_t c_types)
{
	return mem_number(heap.memory, c_types + C_TYPES_CAPACITY, sizeof(uint32_t)) *
	       c_type_size(heap);
}
