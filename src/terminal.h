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

#define TERMINAL_NO_KEY (-1)
#define TERMINAL_RESUMED (-2) /* after Ctrl-Z and fg: the screen is blank */

/* Never waits.  Escape sequences, such as arrow keys, are skipped. */
int terminal_key(void);
