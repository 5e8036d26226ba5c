/* inlined.h - an estimate of the frames that a trace runs on top of the one at jit_base.
 *
 * This is all that the rest of lspy sees of this folder. */
#pragma once

#include "remote/luajit/vm.h"

/* For lj->traces. */
struct cache lj_trace_cache(void);

/* Adds them to the run of each entry that is in a trace.  The thread has been released. */
void lj_add_inlined(struct luajit *lj, struct memory *memory, struct walk *walk);
