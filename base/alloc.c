#include "base/alloc.h"

#include <signal.h>
#include <stdarg.h>
#include <string.h>

static bool has_failed;

bool alloc_has_failed(void)
{
	return has_failed;
}

_Noreturn void out_of_memory(void)
{
	has_failed = true;
	fputs("lspy: out of memory\n", stderr);

	/* From glibc 2.41 on, abort() passes over the handler of a signal that is blocked. */
	sigset_t only_abort;
	sigemptyset(&only_abort);
	sigaddset(&only_abort, SIGABRT);
	pthread_sigmask(SIG_UNBLOCK, &only_abort, NULL);
	abort();
}

static void *checked(void *block)
{
	if (!block)
		out_of_memory();
	return block;
}

void *xmalloc(size_t size)
{
	return checked(malloc(size ? size : 1));
}

void *xcalloc(size_t count, size_t size)
{
	return checked(calloc(count ? count : 1, size));
}

void *xreallocarray(void *old, size_t count, size_t size)
{
	return checked(reallocarray(old, count ? count : 1, size));
}

void *xmemdup(const void *bytes, size_t size)
{
	void *copy = xmalloc(size);

	return size ? memcpy(copy, bytes, size) : copy;
}

char *xstrdup(const char *text)
{
	return checked(strdup(text));
}

char *xasprintf(const char *format, ...)
{
	char *text;
	va_list args;

	va_start(args, format);
	int length = vasprintf(&text, format, args);
	va_end(args);
	return checked(length < 0 ? NULL : text);
}

FILE *xopen_memstream(char **text, size_t *size)
{
	return checked(open_memstream(text, size));
}

void *vec_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
{
	if (items && needed <= *capacity)
		return items;

	size_t grown = *capacity ? *capacity * 2 : 8;
	if (grown < needed)
		grown = needed;
	char *bytes = xreallocarray(items, grown, item_size);
	memset(bytes + *capacity * item_size, 0, (grown - *capacity) * item_size);
	*capacity = grown;
	return bytes;
}
