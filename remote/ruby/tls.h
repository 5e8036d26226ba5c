/* tls.h - what the C library keeps per thread. */
#pragma once

#include "remote/ruby/vm.h"

/* The context that the thread is running according to Ruby's own variable.  Before
 * Ruby 3 that is one global, and so the context of whoever holds the GVL. */
bool ruby_tls_current_context(const struct ruby_vm *vm, const struct walk *walk,
			      struct context *context);

/* Whether `pthread` is the pthread_t of the thread `tid`. */
bool ruby_tls_pthread_has_tid(const struct ruby_vm *vm, struct memory *memory, addr_t pthread,
			      int tid);
