/* collector.h - where a runtime's garbage collector begins among the native frames. */
#pragma once

#include "remote/runtime.h"

/* As in extract/runtimes/collectors.h. */
typedef bool collector_test(struct image *image, const struct layout *layout, addr_t address);

/* The anchor for "[gc]": behind the innermost such frame from `leaf` up to `end`.  It is `end` if
 * there is none.  No thread may be held. */
size_t collector_find_anchor(const struct vm *vm, collector_test *begins_at,
			     const struct walk *walk, size_t leaf, size_t end);
