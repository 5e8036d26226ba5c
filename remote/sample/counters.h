/* counters.h - what a target's VMs count about their heaps.  No thread is held to read it. */
#pragma once

#include "remote/target.h"

/* False, with all zeroes, if no VM has any. */
bool counters_read(struct target *target, struct vm_counters *counters);
