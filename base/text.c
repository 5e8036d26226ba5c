#include "base/text.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/guard.h"

/* The length of the printable character at `bytes`, or 0 if there is none. */
static size_t printable_length(const uint8_t *bytes, size_t size)
{
	/* The two-byte minimum also excludes the C1 controls, which terminals obey. */
	static const uint32_t smallest[] = { [2] = 0xa0, [3] = 0x800, [4] = 0x10000 };

	if (bytes[0] < 0x80)
		return bytes[0] >= ' ' && bytes[0] != 0x7f;
	if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
		return 0;

	size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
	uint32_t code = bytes[0] & 0x7fu >> length;
	if (length > size)
		return 0;
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	/* XML forbids U+FFFE and U+FFFF. */
	if (code < smallest[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff) ||
	    code == 0xfffe || code == 0xffff)
		return 0;
	return length;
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
