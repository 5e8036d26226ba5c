/* objects.h - Ruby objects in the target, read directly or through Ruby's own accessors. */
#pragma once

#include <string.h>

#include "remote/ruby/workbench.h"

/* flags & 31, and for internal objects their subtype above that. */
enum object_type {
	TYPE_NONE = 0,
	TYPE_OBJECT = 1,
	TYPE_CLASS = 2,
	TYPE_MODULE = 3,
	TYPE_FLOAT = 4,
	TYPE_STRING = 5,
	TYPE_ARRAY = 7,
	TYPE_HASH = 8,
	TYPE_DATA = 12,
	TYPE_SYMBOL = 20,
	TYPE_UNDEF = 22, /* From here on, none is a value of a program. */
	TYPE_INTERNAL = 26,
	TYPE_MOVED = 30,
	TYPE_ENV = TYPE_INTERNAL,
	TYPE_CREF = TYPE_INTERNAL | 1 << 8,
	TYPE_SVAR = TYPE_INTERNAL | 2 << 8,
	TYPE_METHOD_ENTRY = TYPE_INTERNAL | 6 << 8,
	TYPE_ISEQ = TYPE_INTERNAL | 7 << 8,
};

enum {
	TYPE_MASK = 31,
	FIRST_USER_FLAG = 12,
	STRING_NOT_EMBEDDED = 0x2000,
	ARRAY_EMBEDDED = 0x2000,
	HASH_IS_LARGE = 0x8000,
	SYMBOL_TAG = 0x0c,
	SYMBOL_SHIFT = 8,

	/* Offsets. */
	OBJECT_CLASS = 8,
	ARRAY_LENGTH = 16,
	HASH_TABLE_POINTER = 16,
	HASH_EMBEDDED_TABLE = 24,

	TEXT_MAX = 1024,
	MADE_UP_OBJECT = 0x7000, /* No real object lies this low. */
};

/* A string's bytes, cut to fit. */
struct ruby_text {
	addr_t source; /* where they are in the target */
	size_t size;
	char bytes[TEXT_MAX];
};

static inline bool ruby_text_is(const struct ruby_text *text, const char *wanted)
{
	return text->size == strlen(wanted) && !memcmp(text->bytes, wanted, text->size);
}

/* By an object's first word. */
enum object_type ruby_type_in(uint64_t flags);

/* Follows `object` to where compaction has just moved it.  TYPE_NONE for special constants. */
enum object_type ruby_object_type(struct memory *memory, addr_t *object);

bool ruby_object_text(const struct ruby_vm *vm, struct memory *memory, addr_t string,
		      struct ruby_text *text);

/* Where an array's values are. */
struct addr_range ruby_object_items(struct memory *memory, addr_t array);

/* An iseq's path is a string, or an array that starts with one. */
bool ruby_object_path(const struct ruby_vm *vm, struct memory *memory, addr_t path,
		      struct ruby_text *text);

void ruby_objects_init(struct ruby_vm *vm);

/* What the function that `accessor` names would return just now; 0 if that cannot be told. */
addr_t ruby_accessor_call(struct ruby_vm *vm, enum ruby_field accessor, uint64_t first,
			  uint64_t second);

/* A call of one of Ruby's exported functions, which sees `made_up` at the address MADE_UP_OBJECT.
 */
struct ruby_question {
	const char *function;
	uint64_t first, second;
	uint64_t made_up[6];
};

/* 0 if the answer cannot be told. */
uint64_t ruby_object_ask(struct ruby_vm *vm, const struct ruby_question *question);

/* False if Ruby's own code reads an array otherwise than ruby_object_items. */
bool ruby_object_arrays_fit(struct ruby_vm *vm);

/* These two are for naming a walk's frames.  They return a string, if there is one. */
addr_t ruby_object_class_path(struct ruby_vm *vm, addr_t class);
addr_t ruby_object_id_string(struct ruby_vm *vm, uint64_t id);

/* Whose singleton class this is; 0 if it is none. */
addr_t ruby_object_attached(struct ruby_vm *vm, struct memory *memory, addr_t class);
