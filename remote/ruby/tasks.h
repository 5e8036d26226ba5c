/* tasks.h - fibers that are suspended, and M:N threads that have no OS thread just now. */
#pragma once

#include "remote/ruby/vm.h"

/* As runtime.list_tasks. */
void ruby_tasks_list(struct vm *base, struct task_listing *listing);

/* The context of walk->in.task.  False unless it is the innermost of a task that waits. */
bool ruby_tasks_find_context(const struct ruby_vm *vm, const struct walk *walk,
			     struct context *context);
