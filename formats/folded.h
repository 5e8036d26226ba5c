/* folded.h - one stack to a line: "root;caller;leaf COUNT". */
#pragma once

#include "formats/view.h"

/* With a base, a line ends in two counts: the base's, then the profile's. */
void folded_write(FILE *out, const struct view *view);
