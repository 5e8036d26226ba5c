/* reuse.h - keeping the native frames of a stack's root part, while its bytes stay the same.
 *
 * A plain rule makes a caller out of nothing but registers and stack bytes.  So if a walk arrives
 * at a frame of an earlier walk with the same registers, and no byte above has changed, all the
 * callers are that walk's too. */
#pragma once

#include "remote/native/unwind.h"

/* All zeroes is an empty one. */
struct reuse {
	uint64_t space_version;
	addr_t end;                      /* of the stack */
	VEC(uint8_t) bytes;              /* `count` of them, at the end of `capacity` */
	VEC(struct native_frame) frames; /* root first */
};

void reuse_deinit(struct reuse *reuse);

/* Compares `stack` with the last one, and returns the frames that lie in the unchanged part. */
struct known_root reuse_find_root(struct reuse *reuse, const struct walk_input *input,
				  struct addr_range stack);

/* Keeps the frames that the unwinder has just found in that stack. */
void reuse_keep(struct reuse *reuse, const struct walk *walk, const struct unwinder *unwinder);
