#include "base/err.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>

#include "base/text.h"

#define FORMAT_INTO(buffer, size, format)              \
	do {                                           \
		va_list args;                          \
		va_start(args, format);                \
		text_vfit(buffer, size, format, args); \
		va_end(args);                          \
	} while (0)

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
	text_fit(err->cause, sizeof err->cause, "%s: %s", cause, err->cause);
	return false;
}

bool err_hint(struct err *err, const char *format, ...)
{
	char line[sizeof err->hint];

	FORMAT_INTO(line, sizeof line, format);
	text_fit(err->hint, sizeof err->hint, "%s%s%s", err->hint, err->hint[0] ? "\n" : "", line);
	return false;
}
