/* draft.h - a file with a new name, which is removed again unless it is kept. */
#pragma once

#include <stdbool.h>

/* All zeroes is none.  A thread has one at a time. */
struct draft {
	char *path; /* NULL unless the file was created */
	bool kept;
};

/* Returns a descriptor to write to, or -1 and errno.  Unlike mkstemp, it leaves the mode to the
 * umask. */
int draft_create(struct draft *draft, const char *folder, const char *prefix, const char *suffix);

/* Removes the file, if it still has its name.  It leaves errno alone. */
void draft_guard(struct draft *draft);

/* From now on, a signal that ends lspy removes the draft first.  For a command that has one
 * thread, and no other use for signals. */
void draft_remove_on_signals(void);
