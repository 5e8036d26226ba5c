#include "base/text.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistr.h>

#include "base/alloc.h"
#include "base/guard.h"

/* The length of the printable character at `bytes`, or 0 if there is none. */
static size_t printable_length(const uint8_t *bytes, size_t size)
{
	ucs4_t code;
	int length = u8_mbtoucr(&code, bytes, size);
	/* Terminals obey the C1 controls too, and XML forbids U+FFFE and U+FFFF. */
	bool is_control = code < ' ' || (code >= 0x7f && code < 0xa0);

	return length < 0 || is_control || code == 0xfffe || code == 0xffff ? 0 : (size_t)length;
}

char *text_escape(const void *bytes, size_t size)
{
	const uint8_t *next = bytes;
	char *text = xreallocarray(NULL, size + 1, strlen("\\xNN"));
	char *out = text;

	while (size) {
		size_t length = printable_length(next, size);

		if (length) {
			out = mempcpy(out, next, length);
		} else {
			out += sprintf(out, "\\x%02x", *next);
			length = 1;
		}
		next += length;
		size -= length;
	}
	*out = '\0';
	return text;
}

void text_vfit(char *buffer, size_t size, const char *format, va_list args)
{
	AUTO(free) char *text = NULL;
	int length = vasprintf(&text, format, args);
	size_t room = size - sizeof TEXT_CUT, head = room / 2;

	if (length < 0)
		out_of_memory();
	if ((size_t)length < size)
		memcpy(buffer, text, (size_t)length + 1);
	else
		snprintf(buffer, size, "%.*s" TEXT_CUT "%s", (int)head, text,
			 text + length - (room - head));
}

void text_fit(char *buffer, size_t size, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	text_vfit(buffer, size, format, args);
	va_end(args);
}

void text_hex(char *out, const void *bytes, size_t size)
{
	*out = '\0';
	for (size_t i = 0; i < size; i++)
		sprintf(out + 2 * i, "%02x", ((const uint8_t *)bytes)[i]);
}

bool text_starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

const char *path_base(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}
