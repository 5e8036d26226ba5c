/* flamegraph.h - one SVG file that needs nothing else.
 *
 * The frames that are wide enough to see are drawn as plain shapes, for viewers that run no
 * script.  All frames are there as data, from which flamegraph.js draws the current zoom.
 * Only the script folds trunks, since without it they could not be opened. */
#pragma once

#include "formats/view.h"

void flamegraph_write(FILE *out, const struct view *view);
