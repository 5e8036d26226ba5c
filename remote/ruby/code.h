/* code.h - the machine code of Ruby and its extensions, as the evaluator and the emulator run it.
 */
#pragma once

#include "remote/ruby/vm.h"

/* Sets vm->code and vm->data. */
void ruby_code_init(struct ruby_vm *vm);

/* The address of something that libruby exports; 0 if it does not. */
addr_t ruby_code_symbol(const struct ruby_vm *vm, const char *name);

/* The slot of a function that has not been called yet still leads to the dynamic linker.  Given a
 * relocated word of a module, which has `value` now, this returns what it will have once bound. */
addr_t ruby_code_bind(const struct ruby_vm *vm, const struct module *module,
		      const struct relocation *relocation, addr_t value);
