/* names.h - naming frames through caches that survive the reuse of addresses. */
#pragma once

#include "remote/ruby/vm.h"

void ruby_names_init(struct ruby_vm *vm);
void ruby_names_deinit(struct ruby_vm *vm);

/* Fills vm->found with the method of each of the walk's Ruby frames, from index `first` on. */
void ruby_names_find(struct ruby_vm *vm, struct memory *memory, const struct walk *walk,
		     size_t first);

/* These two come after ruby_names_find(). */
void ruby_names_fill(const struct ruby_vm *vm, const struct walk *walk, struct frame *named);

/* The address of the function behind a C method's frame; 0 if unknown. */
addr_t ruby_names_c_function(const struct ruby_vm *vm, const struct walk *walk,
			     const struct script_frame *frame);
