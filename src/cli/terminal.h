/* terminal.h - the full screen and single keys, with the terminal put back on every exit. */
#pragma once

#include <stdbool.h>

struct terminal_size {
	int columns, rows;
};

/* Whether standard output is a terminal that can show a full screen, with lspy in the foreground.
 */
bool terminal_is_usable(void);

/* Whether the user wants colours, which NO_COLOR turns off. */
bool terminal_has_colour(void);

/* The terminal is restored by terminal_leave(), and also by a signal that ends lspy. */
void terminal_enter(void);
void terminal_leave(void);

struct terminal_size terminal_size(void);

/* Readable when there is a key; -1 unless the terminal is entered. */
int terminal_keyboard(void);

#define TERMINAL_NO_KEY (-1)

/* Never waits.  Escape sequences, such as arrow keys, are skipped.  Ctrl-Z leaves the terminal
 * and suspends the job; enter it again afterwards. */
int terminal_key(void);
