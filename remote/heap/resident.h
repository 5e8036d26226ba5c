/* resident.h - splitting a live process's resident memory by what it is used for.
 *
 * The totals are the kernel's, from smaps.  Within a mapping, pagemap tells which pages count. */
#pragma once

#include "base/resident.h"
#include "remote/census.h"
#include "remote/target/space.h"

/* Adds the process to `sum`, unless the kernel does not tell.  `heaps` are those of its VMs. */
void resident_add(struct resident *sum, const struct space *space, const struct census *heaps,
		  size_t count);
