/* firefox.h - Firefox Profiler's "processed" JSON: a track for each thread.
 *
 * It is written in version 48, which later viewers upgrade when they load it. */
#pragma once

#include "formats/view.h"

void firefox_write(FILE *out, const struct view *view);
