#include "base/err.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define FORMAT_INTO(buffer, size, format)              \
	do {                                           \
		va_list args;                          \
		va_start(args, format);                \
		vsnprintf(buffer, size, format, args); \
		va_end(args);                          \
	} while (0)

static void append(char *buffer, size_t size, const char *text)
{
	size_t used = strlen(buffer);
	size_t length = strnlen(text, size - used - 1);

	memcpy(buffer + used, text, length);
	buffer[used + length] = '\0';
}

bool err_set_kind(struct err *err, enum err_kind kind, const char *format, ...)
{
	err->kind = kind;
	err->hint[0] = '\0';
	FORMAT_INTO(err->cause, sizeof err->cause, format);
	return false;
}

bool err_set(struct err *err, const char *format, ...)
{
	char cause[sizeof err->cause];

	FORMAT_INTO(cause, sizeof cause, format);
	return err_set_kind(err, ERR_FAILED, "%s", cause);
}

bool err_errno(struct err *err, const char *format, ...)
{
	const char *reason = strerror(errno);
	char cause[sizeof err->cause];

	FORMAT_INTO(cause, sizeof cause, format);
	return err_set_kind(err, ERR_FAILED, "%s: %s", cause, reason);
}

bool err_prefix(struct err *err, const char *format, ...)
{
	char cause[sizeof err->cause];

	FORMAT_INTO(cause, sizeof cause, format);
	append(cause, sizeof cause, ": ");
	append(cause, sizeof cause, err->cause);
	memcpy(err->cause, cause, sizeof cause);
	return false;
}

bool err_hint(struct err *err, const char *format, ...)
{
	char line[sizeof err->hint];

	FORMAT_INTO(line, sizeof line, format);
	if (err->hint[0])
		append(err->hint, sizeof err->hint, "\n");
	append(err->hint, sizeof err->hint, line);
	return false;
}
