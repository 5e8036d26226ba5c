/* say.h - everything lspy tells its user.  It goes to standard error, escaped.
 *
 * None of these waits for the reader.  What it does not take is kept, up to a limit, for the next
 * call or for the exit. */
#pragma once

#include "base/err.h"
#include "base/notices.h"

/* From now on, errors only. */
void say_quietly(void);

/* One line, after "lspy: ". */
void say(const char *format, ...) PRINTF_LIKE(1);

/* Each line of `text` as it stands, for a table. */
void say_lines(const char *text);

/* Rewrites the progress line on a terminal.  The next message erases it. */
void say_progress(const char *format, ...) PRINTF_LIKE(1);

/* Prints the cause and the hint.  Returns the exit status that goes with them. */
int say_error(const struct err *err);

/* Those that have not been said yet. */
void say_notices(struct notices *notices);
