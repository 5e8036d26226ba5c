/* lock_holders.h - which thread of a dump holds the lock that another waits for, and deadlocks. */
#pragma once

#include "formats/dump.h"
#include "remote/target.h"

/* `waits` has one for each of the process's threads, all of which have been captured. */
void lock_holders_find(struct dump_process *process, struct target *target,
		       const struct lock_wait *waits);
