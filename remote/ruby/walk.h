/* walk.h - one thread's Ruby frames.  These fill the slots of the same names in struct runtime. */
#pragma once

#include "remote/ruby/vm.h"

void ruby_copy_stacks(struct vm *base, const struct walk *walk);
enum walk_status ruby_walk(struct vm *base, struct walk *walk);
enum walk_status ruby_walk_task(struct vm *base, struct walk *walk);
void ruby_finish_runs(struct vm *base, struct memory *memory, struct walk *walk);
enum naming ruby_name_frames(struct vm *base, struct memory *memory, const struct walk *walk,
			     struct frame *named, struct labels *labels);
