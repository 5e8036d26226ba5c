#include "remote/locals.h"

#include <float.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/guard.h"
#include "base/text.h"

#define MORE "..."

enum {
	STRING_SHOWN = 1000, /* enough for most queries to reach their table */
	ENTRY_SHOWN = 64,
	FLOAT_TEXT_SIZE = 32,
	IN_FRAME_MAX = 64,
	IN_STACK_MAX = 2048,
};

void value_text_add(struct value_text *value, const char *format, ...)
{
	size_t room = sizeof value->text - value->length;
	va_list arguments;

	va_start(arguments, format);

	int wanted = vsnprintf(value->text + value->length, room, format, arguments);
	va_end(arguments);
	if ((size_t)wanted < room) {
		value->length += (size_t)wanted;
		return;
	}
	value->length = sizeof value->text - 1;
	memcpy(value->text + sizeof value->text - sizeof MORE, MORE, sizeof MORE);
}

void value_text_add_float(struct value_text *value, double number, bool marks_whole)
{
	char text[FLOAT_TEXT_SIZE];

	for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
		snprintf(text, sizeof text, "%.*g", digits, number);
		if (strtod(text, NULL) == number)
			break;
	}

	bool looks_whole = !text[strspn(text, "-0123456789")];
	value_text_add(value, "%s%s", text, marks_whole && looks_whole ? ".0" : "");
}

bool value_text_add_string(struct value_text *value, struct memory *memory, addr_t address,
			   size_t size)
{
	char bytes[STRING_SHOWN], quoted[2 * STRING_SHOWN] = "";
	size_t shown = MIN(size, value->length ? ENTRY_SHOWN : STRING_SHOWN), length = 0;

	if (shown && !mem_read(memory, address, bytes, shown))
		return false;
	for (size_t i = 0; i < shown; i++) {
		if (bytes[i] == '"' || bytes[i] == '\\')
			quoted[length++] = '\\';
		quoted[length++] = bytes[i];
	}

	AUTO(free) char *escaped = text_escape(quoted, length);
	value_text_add(value, "\"%s\"%s", escaped, shown < size ? MORE : "");
	return true;
}

struct local *locals_add(struct locals *locals, uint64_t frame, const char *name,
			 enum local_kind kind)
{
	size_t count = locals->all.count;

	if (!count || locals->all.items[count - 1].frame != frame)
		locals->in_frame = 0;
	if (locals->in_frame > IN_FRAME_MAX || count > IN_STACK_MAX)
		return NULL;

	bool is_full = locals->in_frame == IN_FRAME_MAX || count == IN_STACK_MAX;
	struct local *local = VEC_PUSH(locals->all);

	locals->in_frame++;
	*local = (struct local){ .frame = frame, .kind = is_full ? LOCAL_PLAIN : kind };
	snprintf(local->name, sizeof local->name, "%s", is_full ? MORE : name);
	return is_full ? NULL : local;
}
