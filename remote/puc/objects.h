/* objects.h - PUC Lua's values, closures, prototypes and tables, as the target holds them. */
#pragma once

#include "base/memory.h"
#include "extract/runtimes/lua_layout.h"
#include "remote/lua/names.h"

/* The low four bits of a tag are the same in all versions. */
enum puc_type {
	PUC_NIL = 0,
	PUC_NUMBER = 3,
	PUC_STRING = 4,
	PUC_TABLE = 5,
	PUC_FUNCTION = 6,
	PUC_USERDATA = 7,
	PUC_THREAD = 8,
};

enum {
	PUC_TAG = 8, /* in a value, and in the header of an object */
	PUC_TYPE_MASK = 15,
	PUC_SLOT = 16,
	PUC_CLOSURE_UPVALUE_COUNT = 11, /* in 5.1 */
	PUC_INSTRUCTION = 4,
};

struct puc_heap {
	const struct layout *layout;
	struct memory *memory;
};

static inline int puc_minor(struct puc_heap heap)
{
	return (int)heap.layout->value[LUA_MINOR];
}

/* These give 0 for what cannot be read. */
addr_t puc_word(struct puc_heap heap, addr_t address);
addr_t puc_pointer(struct puc_heap heap, addr_t object, enum lua_field field);
uint32_t puc_count(struct puc_heap heap, addr_t object, enum lua_field field);

bool puc_is_object(struct puc_heap heap, addr_t address, enum puc_type type);

struct puc_value {
	uint64_t payload;
	uint8_t tag;
};

static inline bool puc_value_is(struct puc_value value, enum puc_type type)
{
	return (value.tag & PUC_TYPE_MASK) == type;
}

/* From 5.2, the two bits above the type tell kinds of functions, numbers and the like apart. */
static inline uint8_t puc_variant(struct puc_value value)
{
	return value.tag >> 4 & 3;
}

/* A C function without upvalues, which is no object. */
static inline bool puc_is_light_function(struct puc_value value)
{
	return puc_value_is(value, PUC_FUNCTION) && puc_variant(value) == 1;
}

/* Nil if it cannot be read. */
struct puc_value puc_read_value(struct puc_heap heap, addr_t address);

/* The registry of a lua_State; 0 if `state` is no such thing. */
addr_t puc_registry(struct puc_heap heap, addr_t state);

/* Whether this lua_State has yielded. */
bool puc_is_suspended(struct puc_heap heap, addr_t state);

/* Where its text is; 0 if it is no string. */
addr_t puc_string_text(struct puc_heap heap, addr_t string);
bool puc_read_string(struct puc_heap heap, addr_t string, char *text, size_t size);

struct puc_function {
	bool is_lua;
	addr_t code; /* a Proto, or a C function */
};

bool puc_read_function(struct puc_heap heap, struct puc_value value, struct puc_function *function);

/* For the value of a C function, whose address is `code`. */
bool puc_c_has_upvalues(struct puc_heap heap, addr_t value, addr_t code);

struct puc_proto {
	addr_t address, source;
	struct addr_range code;
	int32_t first_line;
};

bool puc_read_proto(struct puc_heap heap, addr_t address, struct puc_proto *proto);

/* A local variable, and the instructions over which it is in scope.  They come by their start. */
struct puc_variable {
	addr_t name;
	uint32_t start, end;
};

bool puc_read_variable(struct puc_heap heap, addr_t proto, size_t index,
		       struct puc_variable *variable);

/* A position is the address of the next instruction. */
static inline bool puc_proto_holds(const struct puc_proto *proto, addr_t position)
{
	return position >= proto->code.start && position <= proto->code.end &&
	       (position - proto->code.start) % PUC_INSTRUCTION == 0;
}

/* The variables that are in scope at one instruction. */
struct puc_scope {
	struct puc_variable variable;
	size_t slot; /* of that one, from the frame's base */
	bool is_argument;

	addr_t proto;
	int64_t now; /* -1 if the position is unknown; then only the arguments are sure to be */
	size_t count, passed, given;
	uint8_t parameters;
};

struct puc_scope puc_scope_at(struct puc_heap heap, const struct puc_proto *proto, addr_t position);
bool puc_next_in_scope(struct puc_heap heap, struct puc_scope *scope);

/* 0 if the code was stripped. */
int32_t puc_line(struct puc_heap heap, const struct puc_proto *proto, addr_t position);

/* What names are offered under.  A prototype's is 0 if it cannot be read. */
uint64_t puc_c_key(addr_t function);
uint64_t puc_proto_key(struct puc_heap heap, const struct puc_proto *proto,
		       char chunk[LUA_CHUNK_MAX]);

struct puc_table {
	addr_t nodes, array, metatable;
	size_t node_count, array_count;
};

bool puc_read_table(struct puc_heap heap, addr_t address, struct puc_table *table);
bool puc_read_item(struct puc_heap heap, const struct puc_table *table, size_t index,
		   struct puc_value *item);
bool puc_read_node(struct puc_heap heap, const struct puc_table *table, size_t index,
		   struct puc_value *key, struct puc_value *value);
