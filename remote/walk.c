#include "remote/walk.h"

#include <assert.h>

const char *walk_status_text(enum walk_status status)
{
	static const char *const texts[WALK_STATUS_COUNT] = {
		[WALK_OK] = "whole",
		[WALK_TOO_DEEP] = "too deep",
		[WALK_UNREADABLE] = "unreadable memory",
		[WALK_NO_UNWIND_INFO] = "no unwind information",
		[WALK_UNKNOWN_REGISTER] = "unknown register",
		[WALK_BAD_FRAME] = "bad frame",
		[WALK_STALE_OBJECT] = "stale object",
		[WALK_VM_IN_TRANSITION] = "VM in transition",
		[WALK_UNPREPARED] = "new code",
		[WALK_MERGE_FAILED] = "merge failed",
		[WALK_NOT_STOPPED] = "thread not stopped",
		[WALK_SCRIPT_LOST] = "script frames lost",
	};

	return texts[status];
}

const char *vm_state_text(enum vm_state state)
{
	static const char *const texts[VM_STATE_COUNT] = {
		[VM_INTERPRETER] = VM_STATE_INTERPRETER,
		[VM_JIT] = "jit",
		[VM_NATIVE] = "native",
		[VM_GC] = VM_STATE_GC,
		[VM_COMPILER] = "compiler",
	};

	return texts[state];
}

void walk_add_run(struct walk *walk, struct vm *vm, size_t anchor, enum vm_state state)
{
	assert(anchor < walk->native.count || anchor >= ANCHOR_LOST);
	*VEC_PUSH(walk->runs) = (struct script_run){
		.vm = vm,
		.anchor = anchor,
		.first = walk->script.count,
		.state = state,
	};
}

bool walk_add_frame(struct walk *walk, struct script_frame frame)
{
	assert(walk->runs.count);
	if (walk->script.count >= walk->in.max_depth)
		return false;
	*VEC_PUSH(walk->script) = frame;
	walk->runs.items[walk->runs.count - 1].count++;
	return true;
}

void walk_reset(struct walk *walk)
{
	walk->awaited_fd = 0;
	walk->lock_wait = (struct lock_wait){ 0 };
	walk->locals.all.count = 0;
	walk->native.count = walk->script.count = walk->runs.count = 0;
	walk->native_status = walk->script_status = WALK_OK;
	walk->labels = (struct labels){ 0 };
	walk->request = (struct request_mark){ 0 };
	walk->turn.state = TURN_UNKNOWN;
	walk->marker = NULL;
}

void walk_deinit(struct walk *walk)
{
	free(walk->locals.all.items);
	free(walk->native.items);
	free(walk->script.items);
	free(walk->runs.items);
}
