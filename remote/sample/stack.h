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

	const char *runtime; /* NULL unless a VM is running on this thread */
	enum vm_state state;
	bool estimated;
	const char *wait;
	char vm_thread_name[64]; /* empty if it has none */

	/* Room to work in. */
	struct merged merged;
	VEC(struct frame) script;
};

/* Merges and names a finished walk.  The thread must have been released. */
void stack_build(struct stack *stack, struct target *target, struct walk *walk,
		 enum frame_filter filter);
void stack_deinit(struct stack *stack);
