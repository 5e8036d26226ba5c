/* locals.h - the receiver, the arguments and the locals of a walk's Ruby frames. */
#pragma once

#include "remote/ruby/vm.h"

/* These give 0, which is Ruby's false, for what cannot be read. */
uint64_t ruby_locals_self(const struct ruby_vm *vm, const struct walk *walk,
			  const struct script_frame *frame);
uint64_t ruby_locals_first_argument(struct ruby_vm *vm, const struct walk *walk,
				    const struct script_frame *frame);

/* `function` is the frame's.  The answer is kept, since a sample asks this of dozens of blocks. */
bool ruby_locals_first_is_named(struct ruby_vm *vm, const struct function *function,
				const struct script_frame *frame, const char *name);

/* The number of the frame's variable that has this name, or -1.  The search is slow. */
int ruby_locals_index(struct ruby_vm *vm, const struct script_frame *frame, const char *name);
uint64_t ruby_locals_at(struct ruby_vm *vm, const struct walk *walk,
			const struct script_frame *frame, uint32_t index);

/* As runtime.read_locals. */
void ruby_locals_read(struct vm *base, struct walk *walk);

/* JIT code keeps its locals in registers until it calls out.  Call this once the frames are
 * placed, when it is known which of them run such code. */
void ruby_locals_doubt_jit(struct ruby_vm *vm, struct walk *walk);
