/* pushing.h - telling a leaf frame from the remains of an earlier one. */
#pragma once

#include "remote/ruby/vm.h"

/* Whether the thread was stopped after it had moved ec->cfp, but before it had filled
 * in the frame.  Until Ruby 3.3, nothing kept compilers from that order. */
bool ruby_pushing_is_unfinished(struct ruby_vm *vm, struct memory *memory, const struct walk *walk);
