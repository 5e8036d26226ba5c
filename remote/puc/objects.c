#include "remote/puc/objects.h"

#include <sys/param.h>

#include "base/hash.h"

enum {
	CODE_SIZE_MAX = 1 << 26,
	LOG_NODES_MAX = 30,
	VARIABLES_MAX = 4096,
	STATUS_YIELDED = 1,
	/* Bytes that follow an object's tag and mark. */
	CLOSURE_IS_C = 10,
	STRING_SHORT_LENGTH = 11,
};

addr_t puc_word(struct puc_heap heap, addr_t address)
{
	return mem_pointer(heap.memory, address);
}

addr_t puc_pointer(struct puc_heap heap, addr_t object, enum lua_field field)
{
	return puc_word(heap, object + heap.layout->value[field]);
}

uint32_t puc_count(struct puc_heap heap, addr_t object, enum lua_field field)
{
	return mem_number(heap.memory, object + heap.layout->value[field], sizeof(uint32_t));
}

bool puc_is_object(struct puc_heap heap, addr_t address, enum puc_type type)
{
	uint8_t tag;

	return address >= PAGE && address % sizeof address == 0 &&
	       mem_u8(heap.memory, address + PUC_TAG, &tag) &&
	       (type == PUC_STRING ? tag & 15 : tag) == type;
}

struct puc_value puc_read_value(struct puc_heap heap, addr_t address)
{
	struct puc_value value;

	return mem_read(heap.memory, address, &value, PUC_TAG + 1) ? value
								   : (struct puc_value){ 0 };
}

addr_t puc_registry(struct puc_heap heap, addr_t state)
{
	addr_t global =
		puc_is_object(heap, state, PUC_THREAD) ? puc_pointer(heap, state, LUA_L_G) : 0;

	if (!global)
		return 0;

	struct puc_value registry =
		puc_read_value(heap, global + heap.layout->value[LUA_G_REGISTRY_TAG] - PUC_TAG);
	return puc_value_is(registry, PUC_TABLE) && puc_is_object(heap, registry.payload, PUC_TABLE)
		       ? registry.payload
		       : 0;
}

bool puc_is_suspended(struct puc_heap heap, addr_t state)
{
	uint8_t status;

	return puc_is_object(heap, state, PUC_THREAD) &&
	       mem_u8(heap.memory, state + heap.layout->value[LUA_L_STATUS], &status) &&
	       status == STATUS_YIELDED;
}

addr_t puc_string_text(struct puc_heap heap, addr_t string)
{
	uint8_t short_length;

	if (!puc_is_object(heap, string, PUC_STRING) ||
	    !mem_u8(heap.memory, string + STRING_SHORT_LENGTH, &short_length))
		return 0;
	/* From 5.5, a long string has a negative length here, and its text elsewhere. */
	if (puc_minor(heap) >= 5 && (int8_t)short_length < 0)
		return puc_pointer(heap, string, LUA_STRING_TEXT);
	return string + heap.layout->value[LUA_STRING_TEXT];
}

bool puc_read_string(struct puc_heap heap, addr_t string, char *text, size_t size)
{
	addr_t contents = puc_string_text(heap, string);

	return contents && mem_cstring(heap.memory, contents, text, size);
}

bool puc_read_function(struct puc_heap heap, struct puc_value value, struct puc_function *function)
{
	enum {
		LUA_CLOSURE,
		LIGHT_C_FUNCTION
	};
	uint8_t variant = puc_variant(value);

	if (!puc_value_is(value, PUC_FUNCTION))
		return false;
	if (variant == LIGHT_C_FUNCTION) {
		*function = (struct puc_function){ .code = value.payload };
		return function->code;
	}
	if (puc_minor(heap) == 1 && !mem_u8(heap.memory, value.payload + CLOSURE_IS_C, &variant))
		return false;
	*function = (struct puc_function){ variant == LUA_CLOSURE,
					   puc_pointer(heap, value.payload, LUA_CLOSURE_CODE) };
	return function->code;
}

/* From 5.2, a C function without upvalues is no object: its value is its address. */
bool puc_c_has_upvalues(struct puc_heap heap, addr_t value, addr_t code)
{
	uint8_t count;

	if (puc_minor(heap) > 1)
		return value != code;
	return !mem_u8(heap.memory, value + PUC_CLOSURE_UPVALUE_COUNT, &count) || count;
}

bool puc_read_variable(struct puc_heap heap, addr_t proto, size_t index,
		       struct puc_variable *variable)
{
	addr_t variables = puc_pointer(heap, proto, LUA_PROTO_LOCALS);

	return mem_read(heap.memory, variables + index * sizeof *variable, variable,
			sizeof *variable);
}

bool puc_read_proto(struct puc_heap heap, addr_t address, struct puc_proto *proto)
{
	/* 5.4 put a type for upvalues before that for prototypes. */
	enum puc_type type = PUC_THREAD + (puc_minor(heap) >= 4 ? 2 : 1);

	if (!puc_is_object(heap, address, type))
		return false;

	addr_t code = puc_pointer(heap, address, LUA_PROTO_CODE);
	uint64_t size = puc_count(heap, address, LUA_PROTO_CODE_SIZE);
	*proto = (struct puc_proto){
		.address = address,
		.source = puc_pointer(heap, address, LUA_PROTO_SOURCE),
		.code = { code, code + size * PUC_INSTRUCTION },
		.first_line = (int32_t)puc_count(heap, address, LUA_PROTO_FIRST_LINE),
	};
	return code && size && size <= CODE_SIZE_MAX && proto->first_line >= 0;
}

struct puc_scope puc_scope_at(struct puc_heap heap, const struct puc_proto *proto, addr_t position)
{
	addr_t passed = position > proto->code.start ? position - proto->code.start : 0;
	struct puc_scope scope = {
		.proto = proto->address,
		.now = (int64_t)(passed / PUC_INSTRUCTION) - 1,
		.count = MIN(puc_count(heap, proto->address, LUA_PROTO_LOCALS_SIZE), VARIABLES_MAX),
	};

	if (!mem_u8(heap.memory, proto->address + heap.layout->value[LUA_PROTO_PARAMETERS],
		    &scope.parameters))
		scope.count = 0;
	return scope;
}

bool puc_next_in_scope(struct puc_heap heap, struct puc_scope *scope)
{
	struct puc_variable *variable = &scope->variable;

	while (scope->passed < scope->count &&
	       puc_read_variable(heap, scope->proto, scope->passed, variable)) {
		scope->is_argument = scope->passed < scope->parameters;
		scope->passed++;
		if (scope->is_argument ||
		    (variable->start <= scope->now && scope->now < variable->end)) {
			scope->slot = scope->given++;
			return true;
		}
	}
	return false;
}

static uint32_t absolute_line(struct puc_heap heap, addr_t proto, uint32_t instruction)
{
	addr_t entries = puc_pointer(heap, proto, LUA_PROTO_ABS_LINES);
	uint64_t low = 0, high = puc_count(heap, proto, LUA_PROTO_ABS_LINES_SIZE);
	struct {
		uint32_t instruction, line;
	} entry;

	while (low < high) {
		uint64_t middle = (low + high) / 2;

		if (!mem_read(heap.memory, entries + middle * sizeof entry, &entry, sizeof entry))
			break;
		if (entry.instruction == instruction)
			return entry.line;
		if (entry.instruction < instruction)
			low = middle + 1;
		else
			high = middle;
	}
	return 0;
}

/* From 5.4, each instruction has a signed byte: its distance from the line
 * before, or, at least every 128 instructions, a mark for an absolute line. */
static uint32_t line_by_deltas(struct puc_heap heap, const struct puc_proto *proto, addr_t lines,
			       uint32_t instruction)
{
	int8_t deltas[256];
	uint32_t count = MIN(instruction + 1, sizeof deltas), first = instruction + 1 - count,
		 sum = 0;

	if (!mem_read(heap.memory, lines + first, deltas, count))
		return 0;
	for (uint32_t i = count; i--; sum += deltas[i])
		if (deltas[i] == INT8_MIN)
			return absolute_line(heap, proto->address, first + i) + sum;
	return first ? 0 : proto->first_line + sum;
}

int32_t puc_line(struct puc_heap heap, const struct puc_proto *proto, addr_t position)
{
	addr_t lines = puc_pointer(heap, proto->address, LUA_PROTO_LINES);
	uint32_t instruction = (uint32_t)((position - proto->code.start) / PUC_INSTRUCTION),
		 line = 0;

	if (!lines || !puc_proto_holds(proto, position))
		return 0;
	instruction -= instruction > 0;
	if (puc_minor(heap) >= 4)
		line = line_by_deltas(heap, proto, lines, instruction);
	else if (!mem_u32(heap.memory, lines + (addr_t)instruction * sizeof line, &line))
		return 0;
	return line <= INT32_MAX ? (int32_t)line : 0;
}

/* 5.4 may keep a length in place of the array's size, which is then the next power of two. */
static size_t whole_array(struct puc_heap heap, addr_t table, size_t limit)
{
	enum {
		FLAGS = 10,
		LIMIT_IS_LENGTH = 0x80
	};
	size_t size = 1;
	uint8_t flags;

	if (!limit || !mem_u8(heap.memory, table + FLAGS, &flags) || !(flags & LIMIT_IS_LENGTH))
		return limit;
	while (size < limit)
		size *= 2;
	return size;
}

/* Until 5.2.3: metatable, array, node, lastfree, gclist, sizearray.
 * Since then:  sizearray, array, node, lastfree, metatable.  5.5 has no lastfree. */
bool puc_read_table(struct puc_heap heap, addr_t address, struct puc_table *table)
{
	enum {
		NEW_NODES = 24,
		NEW_ARRAY_SIZE = 12,
	};
	addr_t nodes = address + heap.layout->value[LUA_TABLE_NODES];
	bool is_old = heap.layout->value[LUA_TABLE_NODES] > NEW_NODES;
	addr_t metatable = is_old ? nodes - 2 * WORD : nodes + (puc_minor(heap) < 5 ? 2 : 1) * WORD;
	uint32_t array_count;
	uint8_t log_count;

	if (!puc_is_object(heap, address, PUC_TABLE) ||
	    !mem_u8(heap.memory, address + heap.layout->value[LUA_TABLE_LOG_SIZE], &log_count) ||
	    log_count > LOG_NODES_MAX || !mem_u64(heap.memory, nodes, &table->nodes) ||
	    !mem_u64(heap.memory, nodes - WORD, &table->array) ||
	    !mem_u64(heap.memory, metatable, &table->metatable) ||
	    !mem_u32(heap.memory, is_old ? nodes + 3 * WORD : address + NEW_ARRAY_SIZE,
		     &array_count))
		return false;
	table->node_count = (size_t)1 << log_count;
	table->array_count =
		puc_minor(heap) == 4 ? whole_array(heap, address, array_count) : array_count;
	return true;
}

/* 5.5 keeps an array's values below its address, and its tags above a four-byte header. */
bool puc_read_item(struct puc_heap heap, const struct puc_table *table, size_t index,
		   struct puc_value *item)
{
	if (puc_minor(heap) < 5)
		return mem_read(heap.memory, table->array + index * PUC_SLOT, item, PUC_TAG + 1);
	return mem_u8(heap.memory, table->array + sizeof(uint32_t) + index, &item->tag) &&
	       mem_u64(heap.memory, table->array - (index + 1) * sizeof item->payload,
		       &item->payload);
}

/* A value, then a key.  From 5.4, the key's tag is packed behind the value's. */
bool puc_read_node(struct puc_heap heap, const struct puc_table *table, size_t index,
		   struct puc_value *key, struct puc_value *value)
{
	addr_t node = table->nodes + index * heap.layout->value[LUA_NODE_SIZE];

	*value = puc_read_value(heap, node);
	return mem_u64(heap.memory, node + PUC_SLOT, &key->payload) &&
	       mem_u8(heap.memory, node + PUC_TAG + (puc_minor(heap) >= 4 ? 1 : PUC_SLOT),
		      &key->tag);
}

uint64_t puc_c_key(addr_t function)
{
	return hash_word(0, function << 1) | 1;
}

uint64_t puc_proto_key(struct puc_heap heap, const struct puc_proto *proto,
		       char chunk[LUA_CHUNK_MAX])
{
	const uint64_t identity[] = { proto->address, proto->code.start, proto->code.end,
				      (uint64_t)proto->first_line };

	if (!proto->source)
		snprintf(chunk, LUA_CHUNK_MAX, "=?");
	else if (!puc_read_string(heap, proto->source, chunk, LUA_CHUNK_MAX))
		return 0;
	return hash_bytes(hash_bytes(0, identity, sizeof identity), chunk, strlen(chunk)) | 1;
}
