#include "base/notices.h"

#include <stdarg.h>
#include <string.h>

#include "base/text.h"

enum {
	NOTICES_MAX = 48
};

/* The number of texts, if it is none of them. */
static size_t position_of(const struct notices *notices, const char *text)
{
	size_t i = 0;

	while (i < notices->texts.count && strcmp(notices->texts.items[i], text) != 0)
		i++;
	return i;
}

const char *notices_add(struct notices *notices, const char *format, ...)
{
	char text[1536];
	va_list args;

	va_start(args, format);
	text_vfit(text, sizeof text, format, args);
	va_end(args);

	size_t position = position_of(notices, text);
	if (position == NOTICES_MAX)
		return NULL;
	if (position == notices->texts.count)
		*VEC_PUSH(notices->texts) = strpool_intern(&notices->seen, text);
	return notices->texts.items[position];
}

bool notices_withdraw(struct notices *notices, const char *text)
{
	size_t position = text ? position_of(notices, text) : notices->texts.count;
	const char **texts = notices->texts.items;

	if (position < notices->told)
		return false;
	if (position < notices->texts.count)
		memmove(texts + position, texts + position + 1,
			(--notices->texts.count - position) * sizeof *texts);
	return true;
}

void notices_deinit(struct notices *notices)
{
	strpool_deinit(&notices->seen);
	free(notices->texts.items);
}
