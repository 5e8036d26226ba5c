/* heap_scan.h - one pass over all the memory in which a process may keep its objects. */
#pragma once

#include "remote/target/space.h"
#include "remote/vm_task.h"

enum {
	HEAP_SCAN_OVERLAP = 256,
	HEAP_SCAN_GIGABYTES_MAX = 4,
};

struct heap_scan {
	/* Looks for objects that start in the `size` bytes at `address`, which is the start of a
	 * page.  HEAP_SCAN_OVERLAP more bytes follow them. */
	void (*look)(struct heap_scan *scan, addr_t address, const uint8_t *bytes, size_t size);
};

/* It leaves out pages that were never touched, and pools of stacks.  Small mappings come first,
 * since a huge one is mostly a database's own.  It pauses the listing between blocks, and
 * marks it as cut at its limit. */
void heap_scan_run(const struct space *space, struct heap_scan *scan, struct task_listing *listing);
