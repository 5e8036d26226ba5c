/* speedscope.h - speedscope's JSON: one sampled profile for each thread, the busiest first.
 *
 * Samples are in the order of time if the whole profile is on its timeline. */
#pragma once

#include "formats/view.h"

void speedscope_write(FILE *out, const struct view *view);
