#include "remote/puc/shapes.h"

#include "remote/lua/reach.h"

enum {
	MARK = 9,
	STRING_SHORT_LENGTH = 11,
	STRING_LENGTH = 16,
	LONG_STRING_TAG = 0x14,

	/* In 5.5 a long string has one of these for its short length. */
	STRING_REGULAR = -1,
	STRING_EXTERNAL = -3,
	EXTERNAL_STRING_SIZE = 48,

	/* In 5.5 an array has a tag for each word, and its length.  Many nodes have a header. */
	ARRAY_ITEM_SIZE = WORD + 1,
	ARRAY_HEADER_SIZE = 4,
	NODES_WITH_HEADER = 8,

	THREAD_CALLS_END = 72, /* in 5.1 */
	STACK_SIZE_MAX =
		256 << 20, /* Lua allows a sixteenth of this, unless it is built otherwise. */
	CALLS_MAX = 1 << 20,
};

static const struct puc_shape shapes[] = {
	[1] = { .proto_tag = 9,
		.upvalue_tag = 10,
		.proto_size = 120,
		.upvalue_size = 40,
		.upvalue_name_size = 8,
		.upvalue_count = 11,
		.fixed_mask = 0x20,
		.fixed_bits = 0x20,
		.userdata = { 40, .length = 32, .metatable = 16, .environment = 24 },
		.thread = { 184, .stack_limit = 56, .spare_slots = 6 },
		.global = { 160, .total = 120, .strings = 0, .buffer_size_at = 104,
			    .lists_strings_apart = true, .lists = { 40, 88 },
			    .roots = { 224, 296 } } },
	[2] = { .proto_tag = 9,
		.upvalue_tag = 10,
		.proto_size = 128,
		.upvalue_size = 40,
		.upvalue_name_size = 16,
		.upvalue_count = 10,
		.fixed_mask = 0x20,
		.fixed_bits = 0x20,
		.userdata = { 40, .length = 32, .metatable = 16, .environment = 24 },
		.thread = { 208, .call_size = 80, .stack_limit = 48, .spare_slots = 5 },
		.global = { 64, .total = 16, .strings = 48, .buffer_size_at = 232, .debt_sign = 1,
			    .lists_strings_apart = true, .lists = { 88, 176 },
			    .roots = { 264, 496 } } },
	[3] = { .proto_tag = 9,
		.proto_size = 120,
		.upvalue_size = 32,
		.upvalue_name_size = 16,
		.upvalue_count = 10,
		.fixed_mask = 0x07,
		.userdata = { 40, .length = 24, .metatable = 16, .value_tag = 10, .value = 32 },
		.thread = { 216, .call_size = 72, .stack_limit = 48, .spare_slots = 5 },
		.global = { 64, .total = 16, .strings = 48, .debt_sign = 1, .lists = { 88, 168 },
			    .roots = { 200, 488 } } },
	[4] = { .proto_tag = 10,
		.upvalue_tag = 9,
		.proto_size = 128,
		.upvalue_size = 40,
		.upvalue_name_size = 16,
		.upvalue_count = 10,
		.fixed_mask = 0x38,
		.userdata = { 32, .length = 16, .metatable = 24, .value_count = 10, .values = 40 },
		.thread = { 208, .call_size = 64, .stack_limit = 40, .spare_slots = 5 },
		.global = { 64, .total = 16, .strings = 48, .debt_sign = 1, .lists = { 112, 192 },
			    .roots = { 264, 552 } } },
	[5] = { .proto_tag = 10,
		.upvalue_tag = 9,
		.proto_size = 128,
		.upvalue_size = 40,
		.upvalue_name_size = 16,
		.upvalue_count = 10,
		.fixed_mask = 0x38,
		.userdata = { 32, .length = 16, .metatable = 24, .value_count = 10, .values = 40 },
		.thread = { 216, .call_size = 64, .stack_limit = 40, .spare_slots = 5 },
		.global = { 64, .total = 16, .strings = 48, .debt_sign = -1, .lists = { 112, 192 },
			    .roots = { 256, 544 } } },
};

const struct puc_shape *puc_shape(struct puc_heap heap)
{
	return &shapes[puc_minor(heap)];
}

void puc_measure_string(struct puc_heap heap, addr_t string, struct lua_opened *opened)
{
	uint64_t header_size = (uint64_t)heap.layout->value[LUA_STRING_TEXT];
	uint8_t header[STRING_LENGTH];

	if (!mem_read(heap.memory, string, header, sizeof header))
		return;

	bool is_short = puc_minor(heap) >= 3 && header[PUC_TAG] != LONG_STRING_TAG;
	uint64_t text_size =
		(is_short ? header[STRING_SHORT_LENGTH] : puc_word(heap, string + STRING_LENGTH)) +
		1;
	opened->is_fixed =
		(header[MARK] & puc_shape(heap)->fixed_mask) == puc_shape(heap)->fixed_bits;
	if (is_short || puc_minor(heap) < 5) {
		opened->size = header_size + text_size;
		return;
	}

	int8_t kind = (int8_t)header[STRING_SHORT_LENGTH];
	opened->size = kind == STRING_EXTERNAL ? EXTERNAL_STRING_SIZE : header_size + WORD;
	if (kind == STRING_REGULAR)
		opened->size += text_size;
	else if (kind == STRING_EXTERNAL)
		opened->outside_size = text_size;
}

/* Tables without nodes share one, which is part of the binary. */
static bool has_own_nodes(const struct space *space, const struct puc_table *table)
{
	const struct mapping *mapping = space_mapping_at(space, table->nodes);

	return table->node_count > 1 || !mapping || mapping->anonymous;
}

uint64_t puc_table_size(struct puc_heap heap, const struct space *space,
			const struct puc_table *table)
{
	bool is_packed = puc_minor(heap) >= 5;
	uint64_t node_count = has_own_nodes(space, table) ? table->node_count : 0;
	uint64_t nodes = node_count * (uint64_t)heap.layout->value[LUA_NODE_SIZE];

	/* In every version, the nodes are named in one of a table's last four words. */
	uint64_t header =
		(uint64_t)heap.layout->value[LUA_TABLE_NODES] + (is_packed ? 3 : 4) * WORD;
	if (!is_packed)
		return header + table->array_count * PUC_SLOT + nodes;

	uint64_t array =
		table->array_count ? table->array_count * ARRAY_ITEM_SIZE + ARRAY_HEADER_SIZE : 0;
	return header + array + nodes + (node_count >= NODES_WITH_HEADER ? WORD : 0);
}

uint64_t puc_proto_size(struct puc_heap heap, addr_t proto)
{
	const struct {
		enum lua_field count;
		size_t size;
	} arrays[] = {
		{ LUA_PROTO_CODE_SIZE, PUC_INSTRUCTION },
		{ LUA_PROTO_CONSTANTS_SIZE, PUC_SLOT },
		{ LUA_PROTO_CHILDREN_SIZE, WORD },
		{ LUA_PROTO_LOCALS_SIZE, sizeof(struct puc_variable) },
		{ LUA_PROTO_UPVALUES_SIZE, puc_shape(heap)->upvalue_name_size },
		{ LUA_PROTO_ABS_LINES_SIZE, 2 * sizeof(int32_t) },
	};
	uint64_t size = puc_shape(heap)->proto_size;
	uint64_t line_size = puc_minor(heap) >= 4 ? 1 : sizeof(int32_t);

	for (size_t i = 0; i < ARRAY_SIZE(arrays); i++)
		if (layout_has(heap.layout, arrays[i].count))
			size += puc_count(heap, proto, arrays[i].count) * arrays[i].size;
	if (puc_pointer(heap, proto, LUA_PROTO_LINES))
		size += puc_count(heap, proto, LUA_PROTO_CODE_SIZE) * line_size;
	return size;
}

/* From 5.2 they are a list around the running one, whose first is part of the thread.  In a thread
 * that has been freed, the links do not lead back. */
static uint64_t count_calls(struct puc_heap heap, addr_t state, struct lua_reach *reach)
{
	addr_t previous = (addr_t)heap.layout->value[LUA_CI_PREVIOUS];
	const addr_t links[] = { previous, previous + WORD };
	uint64_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
		addr_t call = puc_pointer(heap, state, LUA_L_CI);
		addr_t further = puc_word(heap, call + links[i]);

		while (further && puc_word(heap, further + links[1 - i]) == call &&
		       count < CALLS_MAX && lua_reach_allow(reach, 1)) {
			count++;
			call = further;
			further = puc_word(heap, call + links[i]);
		}
	}
	return count;
}

uint64_t puc_thread_size(struct puc_heap heap, addr_t state, struct lua_reach *reach)
{
	const struct puc_thread_shape *shape = &puc_shape(heap)->thread;
	addr_t limit = puc_word(heap, state + shape->stack_limit);
	addr_t stack = puc_word(heap, state + shape->stack_limit + WORD);
	uint64_t stack_size = limit - stack + (uint64_t)shape->spare_slots * PUC_SLOT;
	uint64_t size = shape->size + stack_size;

	if (stack_size > STACK_SIZE_MAX || stack_size % PUC_SLOT ||
	    puc_word(heap, state + PUC_THREAD_TOP) - stack > stack_size)
		return 0;
	if (puc_minor(heap) > 1)
		return size + count_calls(heap, state, reach) * shape->call_size;
	return size + puc_word(heap, state + THREAD_CALLS_END) -
	       puc_pointer(heap, state, LUA_L_BASE_CI) + (uint64_t)heap.layout->value[LUA_CI_SIZE];
}
