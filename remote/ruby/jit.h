/* jit.h - stepping over the native frames of YJIT and ZJIT, which have no CFI. */
#pragma once

#include "remote/ruby/vm.h"

void ruby_jit_init(struct ruby_vm *vm);
enum step_result ruby_jit_step(struct vm *base, struct walk *walk, struct regs *caller);

/* MJIT's code is in libraries, which unwind like any other. */
static inline bool ruby_jit_is_library(const struct module *module)
{
	return module && module->binary->generated;
}

/* Executable memory that is MJIT's, or belongs to no binary, whatever its mapping is called. */
bool ruby_jit_may_hold(const struct space *space, addr_t address);
