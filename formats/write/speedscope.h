/* speedscope.h - speedscope's JSON: one sampled profile for each thread, the busiest first. */
#pragma once

#include "formats/view.h"

void speedscope_write(FILE *out, const struct view *view);
