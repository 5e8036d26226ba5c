/* bulk_read.h - the one way to read much of a live process: its heap, its tasks, its names.
 *
 * It reads /proc/PID/mem, which leaves shared pages shared and shows when the program has ended.
 *
 * From bulk_read_begin to the end of the scope, every read of the space's memory comes here.  Once
 * the read is cut they all fail, so a search needs no check of its own: it soon finds nothing more.
 * A core file is read as ever, and is never cut. */
#pragma once

#include "remote/process/memory_guard.h"
#include "remote/target/live_memory.h"
#include "remote/target/space.h"

enum bulk_cut {
	BULK_WHOLE,
	BULK_TARGET_GONE, /* it has ended, or has executed another program */
	BULK_NO_MEMORY,
	BULK_INTERRUPTED, /* SIGINT or SIGTERM waits to be handled */
};

struct bulk_read {
	struct memory memory;
	const struct space *space;
	struct bulk_read *outer; /* one that was under way already does the work */
	enum bulk_cut cut;

	struct live_memory source; /* opened by the first read */
	struct memory_guard guard;
	uint64_t shared_bytes; /* that reading could make the target copy */
	int64_t next_check;
};

void bulk_read_begin(struct bulk_read *bulk, const struct space *space);
void bulk_read_guard(struct bulk_read *bulk);

/* Lets the space be read as usual for a while.  Returns the read that was under way. */
struct bulk_read *bulk_read_suspend(const struct space *space);
void bulk_read_resume(struct bulk_read *bulk);

/* False if the read was cut.  What it gave is then incomplete, and must not be shown as whole. */
bool bulk_read_check(const struct bulk_read *bulk, struct err *err);
