#include "remote/luajit/proto.h"

#include <string.h>

#include "base/hash.h"
#include "remote/luajit/bytecode.h"

enum {
	LOOK_BACK_MAX = 1 << 20,
	DIGEST_INSTRUCTIONS = 1024,
	DIGEST_CONSTANTS = 32,
	HAS_CHILDREN = 0x01,
	NEVER_COMPILED = 0x08,
	SEVERAL_CLOSURES = 0xc0, /* the top three bits of the flags count them, up to seven */
	VARIABLES_MAX = 4096,
	NAME_LENGTH_MAX = 4096,
	HIDDEN_NAME_COUNT = 7, /* a first byte below this stands for a whole name */
};

/* Bytes for each instruction but the first in the table of lines. */
static size_t line_size(const struct lj_proto *proto)
{
	if (proto->line_count <= UINT8_MAX)
		return 1;
	return proto->line_count <= UINT16_MAX ? 2 : 4;
}

/* The lines have one entry for each instruction, and the names follow them to the very end. */
static bool has_sound_debug_info(const struct lj_proto *proto, uint64_t instructions)
{
	addr_t names = proto->lines + (instructions - 1) * line_size(proto);

	return proto->lines > proto->address && proto->upvalue_names == names &&
	       proto->local_names >= names && proto->local_names < proto->address + proto->size;
}

bool lj_read_proto(struct lj_heap heap, addr_t address, struct lj_proto *proto)
{
	uint8_t header[LJ_HEADER_MAX];

	if (!lj_read_header(heap, address, LJ_PROTO, header, lj_offset(heap, LJ_PROTO_SIZE)))
		return false;

	addr_t bytecode = address + lj_offset(heap, LJ_PROTO_SIZE);
	uint64_t count = lj_header_uint(heap, header, LJ_PROTO_SIZEBC, 4);

	*proto = (struct lj_proto){
		.address = address,
		.bytecode = { bytecode, bytecode + count * LJ_INSTRUCTION },
		.constants = lj_header_ref(heap, header, LJ_PROTO_K),
		.chunk_name = lj_header_ref(heap, header, LJ_PROTO_CHUNKNAME),
		.lines = lj_header_ref(heap, header, LJ_PROTO_LINEINFO),
		.upvalue_names = lj_header_ref(heap, header, LJ_PROTO_UVINFO),
		.local_names = lj_header_ref(heap, header, LJ_PROTO_VARINFO),
		.size = (uint32_t)lj_header_uint(heap, header, LJ_PROTO_SIZEPT, 4),
		.object_count = (uint32_t)lj_header_uint(heap, header, LJ_PROTO_SIZEKGC, 4),
		.number_count = (uint32_t)lj_header_uint(heap, header, LJ_PROTO_SIZEKN, 4),
		.line_count = (uint32_t)lj_header_uint(heap, header, LJ_PROTO_NUMLINE, 4),
		.first_line = (int32_t)lj_header_uint(heap, header, LJ_PROTO_FIRSTLINE, 4),
		.parameter_count = (uint8_t)lj_header_uint(heap, header, LJ_PROTO_PARAMETERS, 1),
		.has_children = lj_header_uint(heap, header, LJ_PROTO_FLAGS, 1) & HAS_CHILDREN,
		.is_never_compiled =
			lj_header_uint(heap, header, LJ_PROTO_FLAGS, 1) & NEVER_COMPILED,
		.has_made_several_closures =
			lj_header_uint(heap, header, LJ_PROTO_FLAGS, 1) & SEVERAL_CLOSURES,
	};

	proto->has_odd_debug_info = (proto->lines || proto->upvalue_names || proto->local_names) &&
				    !has_sound_debug_info(proto, count);
	if (proto->has_odd_debug_info)
		proto->lines = proto->upvalue_names = proto->local_names = 0;

	addr_t objects_end =
		proto->bytecode.end + proto->object_count * lj_offset(heap, LJ_REF_SIZE);
	return count && proto->constants - objects_end < LJ_SLOT &&
	       proto->constants - address <= proto->size;
}

bool lj_proto_around(struct lj_heap heap, addr_t instruction, struct lj_proto *proto)
{
	addr_t nearest = (instruction - lj_offset(heap, LJ_PROTO_SIZE)) & ~(addr_t)(LJ_SLOT - 1);
	uint8_t type;

	for (addr_t back = 0; back < LOOK_BACK_MAX; back += LJ_SLOT) {
		if (!mem_u8(heap.memory, nearest - back + lj_offset(heap, LJ_OBJECT_TYPE), &type))
			return false;
		if (type == LJ_PROTO && lj_read_proto(heap, nearest - back, proto))
			return range_contains(proto->bytecode, instruction);
	}
	return false;
}

uint64_t lj_proto_fingerprint(const struct lj_proto *proto)
{
	const uint64_t fields[] = {
		proto->bytecode.end, proto->constants,  proto->chunk_name,
		proto->size,         proto->line_count, (uint32_t)proto->first_line,
	};

	return hash_bytes(0, fields, sizeof fields);
}

addr_t lj_proto_constant(struct lj_heap heap, const struct lj_proto *proto, uint32_t index)
{
	if (index >= proto->object_count)
		return 0;
	return lj_read_ref(heap, proto->constants - (index + 1) * lj_offset(heap, LJ_REF_SIZE));
}

uint64_t lj_proto_digest(struct lj_heap heap, const struct lj_proto *proto)
{
	uint32_t code[DIGEST_INSTRUCTIONS];
	size_t size = proto->bytecode.end - proto->bytecode.start;
	uint64_t digest = hash_word(size, proto->parameter_count), number;
	char text[LJ_NAME_MAX];

	if (size > sizeof code)
		size = sizeof code;
	if (mem_read(heap.memory, proto->bytecode.start, code, size))
		for (size_t i = 0; i < size / LJ_INSTRUCTION; i++)
			if (bc_op(code[i]) < BC_NEVER_PATCHED)
				digest = hash_word(digest, code[i]);
	for (uint32_t i = 0; i < DIGEST_CONSTANTS; i++) {
		if (lj_read_string(heap, lj_proto_constant(heap, proto, i), text, sizeof text))
			digest = hash_bytes(digest, text, strlen(text));
		if (i < proto->number_count &&
		    mem_u64(heap.memory, proto->constants + (addr_t)i * LJ_SLOT, &number))
			digest = hash_word(digest, number);
	}
	return digest;
}

int32_t lj_proto_line(struct lj_heap heap, const struct lj_proto *proto, addr_t instruction)
{
	size_t size = line_size(proto);
	addr_t number = (instruction - proto->bytecode.start) / LJ_INSTRUCTION;
	uint64_t distance = 0;

	if (!proto->lines || !range_contains(proto->bytecode, instruction) ||
	    (number && !mem_uint(heap.memory, proto->lines + (number - 1) * size, size, &distance)))
		return 0;
	return (int32_t)((uint32_t)proto->first_line + distance);
}

bool lj_next_name(struct lj_heap heap, addr_t *cursor, char name[LJ_NAME_MAX])
{
	uint8_t byte;

	for (size_t length = 0; *cursor && length < NAME_LENGTH_MAX; length++) {
		if (!mem_u8(heap.memory, (*cursor)++, &byte))
			return false;
		if (length < LJ_NAME_MAX - 1) {
			name[length] = (char)byte;
			name[length + 1] = '\0';
		}
		if (!byte)
			return true;
	}
	return false;
}

/* Adds an unsigned LEB128 number to `sum`. */
static bool add_varint(struct lj_heap heap, addr_t *cursor, uint32_t *sum)
{
	uint8_t byte;

	for (unsigned shift = 0; shift < 32; shift += 7) {
		if (!mem_u8(heap.memory, (*cursor)++, &byte))
			return false;
		*sum += (uint32_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return true;
	}
	return false;
}

bool lj_next_local(struct lj_heap heap, struct lj_local *local)
{
	uint8_t first;

	if (!local->cursor || !mem_u8(heap.memory, local->cursor, &first) || !first)
		return false;
	if (first < HIDDEN_NAME_COUNT) {
		local->name[0] = '\0';
		local->cursor++;
	} else if (!lj_next_name(heap, &local->cursor, local->name)) {
		return false;
	}
	if (!add_varint(heap, &local->cursor, &local->start))
		return false;
	local->end = local->start;
	return add_varint(heap, &local->cursor, &local->end);
}

struct lj_scope lj_scope_at(const struct lj_proto *proto, addr_t position)
{
	return (struct lj_scope){
		.local.cursor = proto->local_names,
		.now = position ? (position - proto->bytecode.start) / LJ_INSTRUCTION : 0,
	};
}

bool lj_next_in_scope(struct lj_heap heap, struct lj_scope *scope)
{
	while (scope->passed < VARIABLES_MAX && lj_next_local(heap, &scope->local) &&
	       scope->local.start <= scope->now) {
		scope->passed++;
		if (scope->now < scope->local.end) {
			scope->slot = scope->given++;
			return true;
		}
	}
	return false;
}
