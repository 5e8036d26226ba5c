/* locks.h - who holds the Mutex or the GVL for which a thread waits. */
#pragma once

#include "remote/ruby/vm.h"

struct lock_wait ruby_locks_read_wait(const struct ruby_vm *vm, struct memory *memory,
				      addr_t thread);

/* As runtime.find_holder. */
addr_t ruby_locks_find_holder(struct vm *base, const struct lock_wait *wait);
