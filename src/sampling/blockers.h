/* blockers.h - the label `blocked_by`: who holds the lock for which a thread waits.
 *
 * A sleeper is not sampled again until it has moved, but its lock may change hands many times
 * meanwhile.  So the holder is read at each tick, and the sleeper's time is split accordingly. */
#pragma once

#include "src/sampling/tree.h"

/* Call it when all of the process's threads have had their turn in a tick. */
void blockers_update(struct tree_process *process, struct recorder *recorder,
		     struct policy *policy);
