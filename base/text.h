/* text.h - turning a target's bytes into text that is safe to store and show. */
#pragma once

#include <stddef.h>

/* Returns a malloc'd copy that is valid UTF-8 and free of control characters:
 * every other byte, NUL included, is written as \xNN.  Clean text is unchanged. */
char *text_escape(const void *bytes, size_t size);

/* Writes two digits for each byte, and a NUL. */
void text_hex(char *out, const void *bytes, size_t size);

/* What follows the last slash.  Unlike POSIX's basename(), it never changes `path`. */
const char *path_base(const char *path);
