/* locals.h - the arguments and local variables of a walk's script frames, as short texts. */
#pragma once

#include "base/alloc.h"
#include "base/err.h"
#include "base/memory.h"

enum {
	LOCAL_NAME_SIZE = 64,
	VALUE_TEXT_SIZE = 1280,
	VALUE_ENTRIES_MAX = 8, /* of a table, an array or a hash */
};

/* All zeroes is an empty one.  Text that does not fit ends in "...". */
struct value_text {
	char text[VALUE_TEXT_SIZE];
	size_t length;
};

void value_text_add(struct value_text *value, const char *format, ...) PRINTF_LIKE(2);

/* With as few digits as tell it from its neighbours.  `marks_whole` writes 3.0 for 3. */
void value_text_add_float(struct value_text *value, double number, bool marks_whole);

/* The start of the `size` bytes at `address`, in quotes: less of it inside a container.  False if
 * they cannot be read. */
bool value_text_add_string(struct value_text *value, struct memory *memory, addr_t address,
			   size_t size);

enum local_kind {
	LOCAL_PLAIN,
	LOCAL_ARGUMENT,
	LOCAL_VARARGS, /* Lua's "..." */
	LOCAL_OUTER,   /* a variable that a closure has captured */
};

struct local {
	uint64_t frame; /* as script_frame_key() gives it */
	char name[LOCAL_NAME_SIZE];
	enum local_kind kind;
	bool is_known;
	struct value_text value;
};

/* All zeroes is an empty list. */
struct locals {
	VEC(struct local) all; /* those of one frame stand together */
	size_t in_frame;       /* how many the last frame has */
};

/* Adds a variable whose value is unknown so far.  Past a limit it returns NULL, and leaves a
 * variable called "..." in place of the rest. */
struct local *locals_add(struct locals *locals, uint64_t frame, const char *name,
			 enum local_kind kind);
