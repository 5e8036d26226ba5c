#include "src/cli/say.h"

#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "base/guard.h"
#include "base/text.h"
#include "src/cli/outlet.h"

#define ERASE_LINE "\r\033[K"

enum {
	BACKLOG_BYTES_MAX = 64 << 10,
};

static bool quiet;

/* The threads that save and push speak too. */
static struct {
	pthread_mutex_t lock;
	struct outlet outlet;
	size_t dropped;
	bool progress_shown, is_drained_at_exit;
} messages = { PTHREAD_MUTEX_INITIALIZER, .outlet.fd = STDERR_FILENO };

void say_quietly(void)
{
	quiet = true;
}

static void add_text(char *text)
{
	outlet_add(&messages.outlet, text, strlen(text));
	free(text);
}

static void flush(enum patience patience)
{
	if (!outlet_flush(&messages.outlet, patience) || !messages.dropped)
		return;
	add_text(xasprintf("lspy: %zu lines were dropped, since standard error was not read\n",
			   messages.dropped));
	messages.dropped = 0;
	outlet_flush(&messages.outlet, patience);
}

static void drain(void)
{
	flush(PATIENCE_FOR_MESSAGES);
}

/* Replaces the progress line, if there is one, by at most `room` bytes of `text`.  A text with no
 * ending is the new progress line. */
static void print_text(const char *prefix, const char *text, size_t length, int room,
		       const char *ending)
{
	AUTO(free) char *escaped = text_escape(text, length);

	pthread_mutex_lock(&messages.lock);
	flush(PATIENCE_NONE);
	if (messages.outlet.backlog.count < (*ending ? BACKLOG_BYTES_MAX : 1)) {
		add_text(xasprintf("%s%s%.*s%s", messages.progress_shown ? ERASE_LINE : "", prefix,
				   room, escaped, ending));
		messages.progress_shown = !*ending;
		flush(PATIENCE_NONE);
	} else if (*ending) {
		messages.dropped++;
	}
	if (messages.outlet.backlog.count && !messages.is_drained_at_exit)
		messages.is_drained_at_exit = !atexit(drain);
	pthread_mutex_unlock(&messages.lock);
}

static void print_line(const char *prefix, const char *text, size_t length)
{
	print_text(prefix, text, length, INT_MAX, "\n");
}

void say(const char *format, ...)
{
	AUTO(free) char *line = NULL;
	va_list args;

	if (quiet)
		return;
	va_start(args, format);
	if (vasprintf(&line, format, args) < 0)
		out_of_memory();
	va_end(args);
	print_line("lspy: ", line, strlen(line));
}

void say_progress(const char *format, ...)
{
	struct winsize window;
	char line[256];
	va_list args;

	pthread_mutex_lock(&messages.lock);
	flush(PATIENCE_NONE);
	pthread_mutex_unlock(&messages.lock);

	/* Writing from the background could suspend lspy, and would spoil the prompt. */
	if (quiet || ioctl(STDERR_FILENO, TIOCGWINSZ, &window) ||
	    tcgetpgrp(STDERR_FILENO) != getpgrp())
		return;
	va_start(args, format);
	vsnprintf(line, sizeof line, format, args);
	va_end(args);

	int room = window.ws_col ? MAX(window.ws_col - (int)sizeof "lspy: ", 0) : (int)sizeof line;
	print_text("lspy: ", line, strlen(line), room, "");
}

static void print_lines(const char *prefix, const char *text)
{
	for (const char *line = text; *line;) {
		size_t length = strcspn(line, "\n");

		print_line(prefix, line, length);
		line += length + (line[length] != '\0');
	}
}

void say_lines(const char *text)
{
	if (!quiet)
		print_lines("", text);
}

int say_error(const struct err *err)
{
	print_line("lspy: ", err->cause, strlen(err->cause));
	print_lines("      ", err->hint);
	return (int)err->kind;
}

void say_notices(struct notices *notices)
{
	while (notices->told < notices->texts.count)
		say("%s", notices->texts.items[notices->told++]);
}
