/* firefox_counters.h - a profile's readings, as the graphs that stand above a process's threads. */
#pragma once

#include <jansson.h>

#include "formats/timeline.h"

/* The list of counters.  `tracks` are the threads, in the order in which they are written. */
json_t *firefox_counters(const struct profile *profile, const struct tracks *tracks);
