/* liveness.h - which of a frame's slots its code may still read.
 *
 * A trace keeps values in registers, and on its way out stores only those that will be used again.
 * The other slots may hold anything.  But one that the interpreter may read must be right. */
#pragma once

#include "remote/luajit/proto.h"

/* A bit for each of the first 64 slots that some way on from the instruction at `position` reads
 * before it writes it.  In doubt, the bit is clear.  `g` is the global state. */
uint64_t lj_live_slots(struct lj_heap heap, addr_t g, const struct lj_proto *proto,
		       addr_t position);
