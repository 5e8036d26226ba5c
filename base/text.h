/* text.h - turning a target's bytes into text that is safe to store and show. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

/* Returns a malloc'd copy that is valid UTF-8 and free of control characters:
 * every other byte, NUL included, is written as \xNN.  Clean text is unchanged. */
char *text_escape(const void *bytes, size_t size);

/* Stands for what had no room, so that a part of a path does not pass for the whole. */
#define TEXT_CUT "..."

/* As snprintf, but what does not fit is left out in the middle, where a message has its long path.
 * The arguments may point into `buffer`, which must have room for more than TEXT_CUT. */
void text_fit(char *buffer, size_t size, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
void text_vfit(char *buffer, size_t size, const char *format, va_list args)
	__attribute__((format(printf, 3, 0)));

/* Writes two digits for each byte, and a NUL. */
void text_hex(char *out, const void *bytes, size_t size);

bool text_starts_with(const char *text, const char *prefix);

/* What follows the last slash.  Unlike POSIX's basename(), it never changes `path`. */
const char *path_base(const char *path);
