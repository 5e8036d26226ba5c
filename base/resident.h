/* resident.h - where the resident memory of some processes has gone. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum resident_kind {
	RESIDENT_LIVE, /* the VM's objects, wherever they lie */
	RESIDENT_GARBAGE,
	RESIDENT_FREE_SLOTS,  /* in Ruby's pages */
	RESIDENT_MALLOC_USED, /* by anything but the VM's objects */
	RESIDENT_MALLOC_FREE,
	RESIDENT_STACKS,
	RESIDENT_JIT,
	RESIDENT_FILES, /* and shared memory */
	RESIDENT_OTHER,
	RESIDENT_KIND_COUNT,
};

/* In bytes.  All zeroes is that of no process. */
struct resident {
	int64_t kinds[RESIDENT_KIND_COUNT]; /* They add up to `total`. */
	int64_t total;
	int64_t shared;       /* what of that is in no file, and another process has too */
	int64_t proportional; /* the total, with each page split among those that have it */

	int64_t malloc_free; /* resident or not */
	int64_t returnable;  /* whole pages of that which are resident */

	int processes;
	bool has_other_malloc; /* It is not glibc's, and what it holds counts as other. */
};
