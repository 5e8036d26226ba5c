/* heap_profile.h - a census of a target's heaps, as a profile. */
#pragma once

#include "formats/profile.h"
#include "remote/target.h"

/* Its comments say how much of the heap it accounts for.  NULL if there is no heap to read, or too
 * little memory to spare. */
struct profile *heap_profile_take(struct target *target, struct err *err);
