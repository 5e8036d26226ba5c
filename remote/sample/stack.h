/* stack.h - a thread's merged stack, with names. */
#pragma once

#include "remote/sample/merge.h"
#include "remote/target/target.h"

enum frame_filter {
	FRAMES_DEFAULT, /* without the runtimes' plumbing */
	FRAMES_ALL,
	FRAMES_SCRIPT,
};

struct stack {
	VEC(struct frame) frames; /* leaf first; unless whole, the last is "[truncated: reason]" */
	enum walk_status status;
	struct labels labels; /* with a runtime only if a VM is running on this thread */

	/* Room to work in. */
	struct merged merged;
	VEC(struct frame) script;
};

/* Merges and names a finished walk.  The thread must have been released. */
void stack_build(struct stack *stack, struct target *target, struct walk *walk,
		 enum frame_filter filter);
void stack_deinit(struct stack *stack);
