/* interrupt.h - noticing, in the middle of long work, that the user wants lspy to end. */
#pragma once

#include <stdbool.h>

/* A recording blocks SIGINT and SIGTERM and handles them between ticks, so they wait meanwhile. */
bool interrupt_is_pending(void);

/* For whoever handles them. */
void interrupt_note(void);

/* Whether one is pending, or has been noted.  Nothing outside may then keep lspy for long. */
bool interrupt_has_come(void);
