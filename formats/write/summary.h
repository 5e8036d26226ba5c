/* summary.h - a table of self and total time for each function, or of how they changed. */
#pragma once

#include "formats/view.h"

void summary_write(FILE *out, const struct view *view);
