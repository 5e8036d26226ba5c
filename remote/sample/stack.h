/* stack.h - a thread's merged stack, with names. */
#pragma once

#include "remote/sample/merge.h"
#include "remote/target.h"

enum frame_filter {
	FRAMES_DEFAULT, /* without the runtimes' plumbing */
	FRAMES_ALL,
	FRAMES_SCRIPT,
};

/* One run of an SQL statement, by an object that is made for it.  A later epoch may have moved it.
 */
struct query_run {
	addr_t object;
	uint64_t epoch;
};

struct stack {
	VEC(struct frame) frames; /* leaf first; unless whole, the last is "[truncated: reason]" */
	enum walk_status status;
	bool has_room;        /* the walk ended at its own limit, but more frames could be shown */
	struct labels labels; /* with a runtime only if a VM is running on this thread */
	int64_t age_ms;       /* of the request, if the walk was asked for details; -1 if unknown */

	/* These are for --requests. */
	struct request_mark request;
	struct query_run query_run; /* void unless there is a label `query` */
	struct {
		uint64_t key;
		char endpoint[LABEL_VALUE_SIZE];
	} last_request;  /* of this thread, if its endpoint could be read only after its end */
	uint64_t ticket; /* 0; the sampler may set it */
	struct lock_wait lock_wait;

	VEC(struct frame) script; /* one for each of the walk's, or none if it was given up */
	struct merged merged;     /* room to work in */
};

/* Merges and names a walk.  The thread must have been released.  A stale stack has no frame but
 * the marker that says so.  `max_depth` counts the frames that pass the filter. */
enum naming stack_build(struct stack *stack, struct target *target, struct walk *walk,
			enum frame_filter filter, size_t max_depth);

/* Leaves nothing of the stack but the marker for `status`. */
void stack_give_up(struct stack *stack, struct target *target, enum walk_status status);

void stack_deinit(struct stack *stack);
