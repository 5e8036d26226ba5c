/* context.h - reading an execution context and its control frames. */
#pragma once

#include "remote/ruby/vm.h"

enum {
	CONTEXT_WORDS_MAX = 48,
	RESUMERS_MAX = 256,
};

/* False unless the address holds a plausible context that has a VM stack. */
bool ruby_context_read(const struct ruby_vm *vm, struct memory *memory, addr_t address,
		       struct context *context);

/* The context that `thread` is running. */
bool ruby_context_of_thread(const struct ruby_vm *vm, struct memory *memory, addr_t thread,
			    struct context *context);

/* The context that resumed this one's fiber and waits for it. */
bool ruby_context_of_resumer(const struct ruby_vm *vm, struct memory *memory,
			     const struct context *context, struct context *resumer);

/* False unless its environment says that it is a frame. */
bool ruby_context_read_frame(const struct ruby_vm *vm, struct memory *memory,
			     const struct context *context, addr_t cfp, struct script_frame *frame);

/* Prefetches both ends of the VM stack, with some room to grow before that costs a request. */
void ruby_context_fetch_stack(const struct ruby_vm *vm, const struct walk *walk,
			      const struct context *context);

/* Adds to the walk's last run the frames that a backtrace would show. */
enum walk_status ruby_context_add_frames(struct ruby_vm *vm, struct walk *walk,
					 const struct context *context, bool *leaf_is_listed);
