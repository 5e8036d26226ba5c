/* paths.h - following a label's path through Ruby's hashes, arrays and objects. */
#pragma once

#include "remote/label_paths.h"
#include "remote/ruby/vm.h"

/* `value` is where the keys before `first_key` have led.  It reads vm->recent. */
void ruby_path_follow(struct ruby_vm *vm, uint64_t value, const struct label_path *path,
		      size_t first_key, struct labels *labels);
