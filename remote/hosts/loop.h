/* loop.h - for hosts with an event loop: finding the frame that dispatches.  See remote/turn.h. */
#pragma once

#include "remote/hosts/native.h"

#define NO_FRAME SIZE_MAX

/* The code of the C library's waits for events. */
struct loop_waits {
	struct addr_range calls[4];
};

struct loop_waits loop_find_waits(const struct host *host);
bool loop_is_wait(const struct loop_waits *waits, const struct native_frame *frame);

/* The number of the outermost native frame in `code`, or NO_FRAME. */
size_t loop_find_frame(const struct walk *walk, struct addr_range code);

/* Whether the walk is of the main thread, has reached its root, and is asked for its turn.  If so,
 * the turn is set to be idle, for the caller to say more. */
bool loop_begin_turn(struct walk *walk);

/* `dispatcher` may be NO_FRAME. */
void loop_set_busy(struct walk *walk, size_t dispatcher);

/* A hash of so many bytes, up to LOOP_DIGEST_MAX; 0 if they cannot be read. */
#define LOOP_DIGEST_MAX 1024
uint64_t loop_digest(struct memory *memory, addr_t start, size_t size);
