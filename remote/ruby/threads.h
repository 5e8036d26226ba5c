/* threads.h - Ruby's threads, and which of them an OS thread is running. */
#pragma once

#include "remote/ruby/vm.h"

enum finding {
	FOUND,
	NOT_RUBY,
	SWITCHING, /* between two fibers */
};

/* The context of the Ruby thread that this OS thread ran last time. */
bool ruby_threads_guess_context(const struct ruby_vm *vm, const struct walk *walk,
				struct context *context);

enum finding ruby_threads_find_context(struct ruby_vm *vm, const struct walk *walk,
				       struct context *context);

/* The list head that closes the circle of threads that `thread` is in; 0 if none does. */
addr_t ruby_threads_list_head(const struct ruby_vm *vm, addr_t thread);

bool ruby_threads_waits_for_gvl(const struct ruby_vm *vm, struct memory *memory, addr_t thread);

/* Fills vm->threads anew. */
void ruby_threads_list(struct ruby_vm *vm);

void ruby_threads_list_parked(struct ruby_vm *vm, struct task_listing *listing);

/* Sets the thread's name, if Ruby has one for it. */
void ruby_threads_label(const struct ruby_vm *vm, struct memory *memory, addr_t thread,
			struct labels *labels);
