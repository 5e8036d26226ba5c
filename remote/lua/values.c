#include "remote/lua/values.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "remote/lua/words.h"

enum {
	PLACES_MAX = 1024, /* of a table, empty ones included */
	NAME_SIZE = 32,
};

static bool show_plainly(const struct lua_value_reader *reader, struct lua_value value,
			 struct value_text *text)
{
	switch (value.kind) {
	case LUA_VALUE_NIL:
		value_text_add(text, "nil");
		return true;
	case LUA_VALUE_WORD:
		value_text_add(text, "%s", value.word);
		return true;
	case LUA_VALUE_INTEGER:
		value_text_add(text, "%" PRId64, value.integer);
		return true;
	case LUA_VALUE_FLOAT:
		value_text_add_float(text, value.number, reader->has_integers);
		return true;
	case LUA_VALUE_STRING:
		return value_text_add_string(text, reader->memory, value.address, value.length);
	case LUA_VALUE_TABLE:
		value_text_add(text, "{...}");
		return true;
	default:
		return false;
	}
}

static bool read_identifier(const struct lua_value_reader *reader, struct lua_value key,
			    char name[NAME_SIZE])
{
	if (key.kind != LUA_VALUE_STRING || !key.length || key.length >= NAME_SIZE ||
	    !mem_read(reader->memory, key.address, name, key.length))
		return false;
	name[key.length] = '\0';
	return strlen(name) == key.length && lua_is_identifier(name);
}

static bool show_key(const struct lua_value_reader *reader, struct lua_value key,
		     struct value_text *text)
{
	char name[NAME_SIZE];

	if (read_identifier(reader, key, name)) {
		value_text_add(text, "%s = ", name);
		return true;
	}
	value_text_add(text, "[");

	bool is_shown = show_plainly(reader, key, text);
	value_text_add(text, "] = ");
	return is_shown;
}

static bool show_table(const struct lua_value_reader *reader, addr_t table, struct value_text *text)
{
	struct lua_value key, value;
	int64_t next_in_sequence = 1;
	size_t shown = 0;

	value_text_add(text, "{");
	for (size_t i = 0; reader->read_entry(reader, table, i, &key, &value); i++) {
		if (value.kind == LUA_VALUE_NIL && i < PLACES_MAX)
			continue;
		value_text_add(text, "%s", shown ? ", " : "");
		if (shown == VALUE_ENTRIES_MAX || i >= PLACES_MAX) {
			value_text_add(text, "...");
			break;
		}
		shown++;
		if (key.kind == LUA_VALUE_INTEGER && key.integer == next_in_sequence)
			next_in_sequence++;
		else if (!show_key(reader, key, text))
			return false;
		if (!show_plainly(reader, value, text))
			return false;
	}
	value_text_add(text, "}");
	return true;
}

bool lua_value_show(const struct lua_value_reader *reader, struct lua_value value,
		    struct value_text *text)
{
	if (value.kind == LUA_VALUE_TABLE)
		return show_table(reader, value.address, text);
	return show_plainly(reader, value, text);
}

void lua_values_add_outer(const struct lua_value_reader *reader, struct locals *locals,
			  uint64_t frame, const char *name, struct lua_value value)
{
	bool is_function = value.kind == LUA_VALUE_WORD && !strcmp(value.word, "function");

	if (is_function || !*name || !strcmp(name, "_ENV"))
		return;

	struct local *local = locals_add(locals, frame, name, LOCAL_OUTER);
	if (local)
		local->is_known = lua_value_show(reader, value, &local->value);
}

void lua_values_add_varargs(const struct lua_value_reader *reader, struct locals *locals,
			    uint64_t frame, const struct lua_value *values, size_t count)
{
	struct local *local = count ? locals_add(locals, frame, "...", LOCAL_VARARGS) : NULL;

	if (!local)
		return;
	local->is_known = true;
	for (size_t i = 0; i < count && i < VALUE_ENTRIES_MAX; i++) {
		value_text_add(&local->value, "%s", i ? ", " : "");
		local->is_known &= lua_value_show(reader, values[i], &local->value);
	}
	value_text_add(&local->value, "%s", count > VALUE_ENTRIES_MAX ? ", ..." : "");
}

void lua_value_label(struct memory *memory, struct lua_value value, const struct label_path *path,
		     struct labels *labels)
{
	struct value_text shown = { 0 };
	bool is_true = value.kind == LUA_VALUE_WORD && !strcmp(value.word, "true");

	if (value.kind == LUA_VALUE_STRING) {
		shown.length = MIN(value.length, LABEL_VALUE_SIZE);
		if (!mem_read(memory, value.address, shown.text, shown.length))
			return;
	} else if (is_true || value.kind == LUA_VALUE_INTEGER || value.kind == LUA_VALUE_FLOAT) {
		show_plainly(&(struct lua_value_reader){ .memory = memory }, value, &shown);
	}
	label_path_set(path, labels, shown.text, shown.length);
}

static bool is_shown_as(const struct lua_value_reader *reader, struct lua_value value,
			const char *wanted)
{
	struct value_text text = { 0 };

	return show_plainly(reader, value, &text) && !strcmp(text.text, wanted);
}

/* A program may change any one of them, so it takes two to show a misfit. */
bool lua_values_fit(const struct lua_value_reader *reader, addr_t math)
{
	static const struct {
		const char *name, *text;
		bool is_integer;
	} known[] = {
		{ "pi", "3.141592653589793", false },
		{ "huge", "inf", false },
		{ "maxinteger", "9223372036854775807", true },
		{ "mininteger", "-9223372036854775808", true },
	};
	struct lua_value key, value;
	char name[NAME_SIZE];
	unsigned wrong = 0;

	for (size_t i = 0; i < PLACES_MAX && reader->read_entry(reader, math, i, &key, &value);
	     i++) {
		if (key.kind != LUA_VALUE_STRING ||
		    !mem_cstring(reader->memory, key.address, name, sizeof name))
			continue;
		/* Where Lua has no integers, libraries add limits of their own choice. */
		for (size_t k = 0; k < ARRAY_SIZE(known); k++)
			if (!strcmp(name, known[k].name) &&
			    (reader->has_integers || !known[k].is_integer))
				wrong += key.length != strlen(name) ||
					 !is_shown_as(reader, value, known[k].text);
	}
	return wrong < 2;
}
