/* objects.h - reading LuaJIT's values and heap objects.
 *
 * With 64-bit references (GC64) a value is a 47-bit pointer under a 17-bit tag.
 * Otherwise it is a 32-bit pointer under a 32-bit tag.  A tag is the complement
 * of the type that the object's own header repeats. */
#pragma once

#include "extract/runtimes/luajit_layout.h"

enum lj_type {
	LJ_NIL = 0,
	LJ_STRING = 4,
	LJ_UPVALUE = 5,
	LJ_THREAD = 6,
	LJ_PROTO = 7,
	LJ_FUNCTION = 8,
	LJ_TRACE = 9,
	LJ_CDATA = 10,
	LJ_TABLE = 11,
	LJ_USERDATA = 12,
};

enum {
	LJ_SLOT = 8,        /* bytes in a value */
	LJ_INSTRUCTION = 4, /* bytes in a bytecode instruction */
	LJ_HEADER_MAX = 128,
	LJ_THREAD_SIZE_MAX = 256,
	LJ_CFRAME_FLAGS = 3, /* in the low bits of a pointer to a C frame */
	LJ_FFID_LUA = 0,
	LJ_FFID_C = 1, /* higher numbers are builtins */
};

/* One build's objects in one memory. */
struct lj_heap {
	const struct layout *layout;
	struct memory *memory;
};

static inline addr_t lj_offset(struct lj_heap heap, enum luajit_field field)
{
	return (addr_t)heap.layout->value[field];
}

static inline bool lj_is_gc64(struct lj_heap heap)
{
	return heap.layout->value[LJ_REF_SIZE] == 8;
}

static inline addr_t lj_value_pointer(struct lj_heap heap, uint64_t value)
{
	return value & (lj_is_gc64(heap) ? (UINT64_C(1) << 47) - 1 : UINT32_MAX);
}

/* Something above all of enum lj_type for a number. */
static inline uint32_t lj_value_type(struct lj_heap heap, uint64_t value)
{
	return (uint32_t)(~value >> (lj_is_gc64(heap) ? 47 : 32));
}

/* Fields of an object's header that has been copied to `header`. */
uint64_t lj_header_uint(struct lj_heap heap, const uint8_t *header, enum luajit_field field,
			size_t size);
addr_t lj_header_ref(struct lj_heap heap, const uint8_t *header, enum luajit_field field);

/* Copies an object's first `size` bytes, if it has that type. */
bool lj_read_header(struct lj_heap heap, addr_t object, enum lj_type type, uint8_t *header,
		    size_t size);

/* A reference in memory; 0 if it is unreadable. */
addr_t lj_read_ref(struct lj_heap heap, addr_t address);

struct lj_thread {
	addr_t address, g, base, top, stack, globals;
	addr_t stack_limit, stack_end; /* a call may put a frame between these two */
	bool is_suspended;
	addr_t cframe; /* the innermost, without its flags; 0 if the thread is not running */
};

bool lj_read_thread(struct lj_heap heap, addr_t address, struct lj_thread *thread);

/* The thread that a global state ran last. */
bool lj_read_current_thread(struct lj_heap heap, addr_t g, struct lj_thread *thread);

struct lj_function {
	uint8_t ffid, upvalue_count;
	addr_t bytecode; /* C functions and builtins have one instruction too */
	addr_t proto;    /* 0 unless it is a Lua function */
};

bool lj_read_function(struct lj_heap heap, addr_t address, struct lj_function *function);

/* Where the value of a Lua function's upvalue is; 0 if that is unreadable. */
addr_t lj_upvalue_slot(struct lj_heap heap, addr_t function, unsigned index);
bool lj_read_upvalue(struct lj_heap heap, addr_t function, unsigned index, uint64_t *value);

/* A C function has the values themselves. */
addr_t lj_c_upvalue_slot(struct lj_heap heap, addr_t function, unsigned index);

/* Cut to fit `size`. */
bool lj_read_string(struct lj_heap heap, addr_t address, char *text, size_t size);

struct lj_table {
	addr_t metatable, array, nodes;
	uint32_t array_size, node_count;
};

struct lj_node {
	uint64_t value, key, links;
};

bool lj_read_table(struct lj_heap heap, addr_t address, struct lj_table *table);

/* The value of a string key, found without knowing the build's hash function; 0 if it has none. */
uint64_t lj_find_field(struct lj_heap heap, addr_t table, const char *wanted);

/* The table under a string key; 0 if there is none. */
addr_t lj_find_table(struct lj_heap heap, addr_t holder, const char *key);

/* The table of globals of a global state's main thread. */
addr_t lj_main_globals(struct lj_heap heap, addr_t g);

/* 0 if it cannot be found. */
addr_t lj_find_registry(struct lj_heap heap, addr_t g);
