/* names.h - naming frames through caches that survive the reuse of addresses. */
#pragma once

#include "remote/ruby/vm.h"

void names_init(struct ruby_vm *vm);

/* Checks in one request most of what naming these frames would check one by one. */
void names_check(struct ruby_vm *vm, const struct script_frame *frames, size_t count);

void names_fill(struct vm *base, struct memory *memory, const struct script_frame *frames,
		size_t count, struct frame *named);

/* The address of the function behind a C method's frame; 0 if unknown. */
addr_t names_c_function(struct ruby_vm *vm, struct memory *memory,
			const struct script_frame *frame);
