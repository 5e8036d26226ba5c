/* ivars.h - instance variables, by running Ruby's own accessors on paper. */
#pragma once

#include "remote/ruby/objects.h"

/* `name` begins with "@".  Nil or 0 if the object has none such, and 0 if that cannot be told. */
uint64_t ruby_ivar(struct ruby_vm *vm, uint64_t object, const char *name);
