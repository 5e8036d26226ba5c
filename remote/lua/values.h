/* values.h - a Lua value as text, for either Lua. */
#pragma once

#include "remote/label_paths.h"
#include "remote/locals.h"

enum lua_value_kind {
	LUA_VALUE_NIL,
	LUA_VALUE_WORD, /* a boolean, or an object that is shown by its type */
	LUA_VALUE_INTEGER,
	LUA_VALUE_FLOAT,
	LUA_VALUE_STRING,
	LUA_VALUE_TABLE,
	LUA_VALUE_BROKEN,
};

struct lua_value {
	enum lua_value_kind kind;
	const char *word;
	int64_t integer;
	double number;
	addr_t address; /* of a table, or of a string's text */
	size_t length;
};

struct lua_value_reader {
	struct memory *memory;
	bool has_integers; /* apart from floats, as from Lua 5.3 */

	/* A table's array comes first, and then its nodes.  False past the last. */
	bool (*read_entry)(const struct lua_value_reader *reader, addr_t table, size_t index,
			   struct lua_value *key, struct lua_value *value);
};

/* Tables are shown one level deep.  False if the value cannot be read. */
bool lua_value_show(const struct lua_value_reader *reader, struct lua_value value,
		    struct value_text *text);

/* Adds a variable that the frame's function has captured, unless it is a function, as most are. */
void lua_values_add_outer(const struct lua_value_reader *reader, struct locals *locals,
			  uint64_t frame, const char *name, struct lua_value value);

/* Adds "...", unless `count` is 0.  `values` has the first VALUE_ENTRIES_MAX of them. */
void lua_values_add_varargs(const struct lua_value_reader *reader, struct locals *locals,
			    uint64_t frame, const struct lua_value *values, size_t count);

/* Sets the path's label, if the value is a string, a number or true. */
void lua_value_label(struct memory *memory, struct lua_value value, const struct label_path *path,
		     struct labels *labels);

/* False if the constants of the table `math` are not read as what they are. */
bool lua_values_fit(const struct lua_value_reader *reader, addr_t math);
