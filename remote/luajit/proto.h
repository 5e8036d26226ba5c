/* proto.h - a Lua function's prototype: its bytecode, constants and debug information.
 *
 * All of it is one allocation, which never changes but for a few patched instructions:
 *
 *	header | bytecode | object constants, last first | k: numbers | ... | lines | names */
#pragma once

#include "remote/luajit/objects.h"

enum {
	LJ_NAME_MAX = 64,
	LJ_LINE_BUILTIN = -1, /* the first line of library functions that are written in Lua */
};

struct lj_proto {
	addr_t address;
	struct addr_range bytecode;
	addr_t constants, chunk_name;
	addr_t lines, upvalue_names, local_names; /* 0 if stripped */
	uint32_t size, object_count, number_count, line_count;
	int32_t first_line;
	uint8_t parameter_count;
	bool has_children, has_made_several_closures;
	bool is_never_compiled;  /* by jit.off() */
	bool has_odd_debug_info; /* It does not add up, so the function counts as stripped. */
};

bool lj_read_proto(struct lj_heap heap, addr_t address, struct lj_proto *proto);

/* Finds the prototype with an instruction at `instruction`, by looking back for its header. */
bool lj_proto_around(struct lj_heap heap, addr_t instruction, struct lj_proto *proto);

/* Tells a prototype from most that later take its address. */
uint64_t lj_proto_fingerprint(const struct lj_proto *proto);

/* A hash of what the function does: the same wherever it is loaded, and once it is compiled. */
uint64_t lj_proto_digest(struct lj_heap heap, const struct lj_proto *proto);

/* The string, table or prototype that an instruction's operand names; 0 if there is none. */
addr_t lj_proto_constant(struct lj_heap heap, const struct lj_proto *proto, uint32_t index);

/* 0 if unknown. */
int32_t lj_proto_line(struct lj_heap heap, const struct lj_proto *proto, addr_t instruction);

/* Reads the name at `*cursor`, such as proto->upvalue_names, and moves on. */
bool lj_next_name(struct lj_heap heap, addr_t *cursor, char name[LJ_NAME_MAX]);

/* Start with `cursor` at proto->local_names and the rest zero. */
struct lj_local {
	addr_t cursor;
	char name[LJ_NAME_MAX]; /* empty for a loop's hidden variables */
	uint32_t start, end;    /* the instructions over which it lives, by number */
};

/* Locals come in order of their start; those alive at one time fill the slots from 0. */
bool lj_next_local(struct lj_heap heap, struct lj_local *local);

/* The variables that are in scope at one instruction. */
struct lj_scope {
	struct lj_local local;
	addr_t slot; /* of that one, from the frame's base */

	addr_t now;
	unsigned passed, given;
};

/* With the position 0, only the arguments are. */
struct lj_scope lj_scope_at(const struct lj_proto *proto, addr_t position);
bool lj_next_in_scope(struct lj_heap heap, struct lj_scope *scope);
