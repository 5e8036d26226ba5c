#include "base/notices.h"

#include <stdarg.h>
#include <stdio.h>

enum {
	NOTICES_MAX = 48
};

void notices_add(struct notices *notices, const char *format, ...)
{
	char text[1536];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof text, format, args);
	va_end(args);
	if (notices->texts.count < NOTICES_MAX && !strpool_find(&notices->seen, text))
		*VEC_PUSH(notices->texts) = strpool_intern(&notices->seen, text);
}

void notices_deinit(struct notices *notices)
{
	strpool_deinit(&notices->seen);
	free(notices->texts.items);
}
