/* prologue.h - recovering a frame pointer that only a stopped thread would show. */
#pragma once

#include "extract/code/eval.h"

/* How far the frame pointer lies above the stack pointer when `function` has
 * got to `pc`.  False if it keeps none there, or if its frame varies in size. */
bool prologue_frame_distance(struct eval *eval, struct addr_range function, addr_t pc,
			     uint64_t *distance);
