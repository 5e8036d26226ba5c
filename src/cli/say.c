#include "src/cli/say.h"

#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "base/guard.h"
#include "base/text.h"

#define ERASE_LINE "\r\033[K"

static bool quiet, progress_shown;

void say_quietly(void)
{
	quiet = true;
}

/* Replaces the progress line, if there is one, by at most `room` bytes of `text`. */
static void print_text(const char *prefix, const char *text, size_t length, int room,
		       const char *ending)
{
	AUTO(free) char *escaped = text_escape(text, length);

	fprintf(stderr, "%s%s%.*s%s", progress_shown ? ERASE_LINE : "", prefix, room, escaped,
		ending);
}

static void print_line(const char *prefix, const char *text, size_t length)
{
	print_text(prefix, text, length, INT_MAX, "\n");
	progress_shown = false;
}

void say(const char *format, ...)
{
	char line[2048];
	va_list args;

	if (quiet)
		return;
	va_start(args, format);
	vsnprintf(line, sizeof line, format, args);
	va_end(args);
	print_line("lspy: ", line, strlen(line));
}

void say_progress(const char *format, ...)
{
	struct winsize window;
	char line[256];
	va_list args;

	/* Writing from the background could suspend lspy, and would spoil the prompt. */
	if (quiet || ioctl(STDERR_FILENO, TIOCGWINSZ, &window) ||
	    tcgetpgrp(STDERR_FILENO) != getpgrp())
		return;
	va_start(args, format);
	vsnprintf(line, sizeof line, format, args);
	va_end(args);

	int room = window.ws_col ? MAX(window.ws_col - (int)sizeof "lspy: ", 0) : (int)sizeof line;
	progress_shown = true;
	print_text("lspy: ", line, strlen(line), room, "");
}

int say_error(const struct err *err)
{
	print_line("lspy: ", err->cause, strlen(err->cause));
	for (const char *line = err->hint; *line;) {
		size_t length = strcspn(line, "\n");

		print_line("      ", line, length);
		line += length + (line[length] != '\0');
	}
	return (int)err->kind;
}

void say_notices(const struct notices *notices)
{
	for (size_t i = 0; i < notices->texts.count; i++)
		say("%s", notices->texts.items[i]);
}
