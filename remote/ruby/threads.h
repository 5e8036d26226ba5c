/* threads.h - Ruby's threads, and which of them an OS thread is running. */
#pragma once

#include "remote/ruby/vm.h"

enum finding {
	FOUND,
	NOT_RUBY,
	SWITCHING, /* between two fibers */
};

enum finding threads_find_context(struct ruby_vm *vm, const struct walk *walk,
				  struct context *context);

/* The list head that closes the circle of threads that `thread` is in; 0 if none does. */
addr_t threads_list_head(const struct ruby_vm *vm, addr_t thread);

bool threads_waits_for_gvl(const struct ruby_vm *vm, addr_t thread);

void threads_list_parked(struct vm *base, struct memory *memory, struct vm_tasks *tasks);
bool threads_name(struct vm *base, struct memory *memory, addr_t thread, char *name, size_t size);
