/* folded.h - one stack to a line: "root;caller;leaf COUNT". */
#pragma once

#include "formats/read/import.h"
#include "formats/view.h"

/* `text` is UTF-8, or is taken byte by byte.  If every line has two counts, the first goes to
 * import->base. */
bool folded_read(struct import *import, const char *text, size_t size, struct err *err);

/* With a base, a line ends in two counts: the base's, then the profile's. */
void folded_write(FILE *out, const struct view *view);
