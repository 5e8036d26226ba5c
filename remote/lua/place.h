/* place.h - where a function stands in its source, in terms that outlast an edit. */
#pragma once

#include <stdint.h>

/* A hash for the function that starts on `line`.  One that is defined under a name is known by that
 * name, and by how many before it have the same.  Any other is known by the function around it,
 * and by its order among the nameless ones there.
 *
 * 0 unless exactly one function starts on that line. */
uint64_t lua_place_digest(const char *source, int32_t line);
