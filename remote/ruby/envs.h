/* envs.h - a frame's environment, which says what kind of frame it is and whose method.
 *
 * It is on the VM stack until a Proc or a Binding captures it, and then on the heap.  In a web
 * application those are new in each request, so no copy could foresee them.  Nor need it: a
 * captured environment keeps its meaning, and stays where it is until the collector's epoch ends.
 * So it is read after the release, once in each epoch. */
#pragma once

#include "remote/ruby/vm.h"

enum {
	OUTER_FLAGS = 3,
};

/* As it lies in memory.  `ep` is the address of the last word. */
struct ruby_env {
	addr_t entry; /* a method entry, something that leads to one, or 0 */
	addr_t outer; /* the `ep` of the enclosing environment, with flags in its low bits */
	uint64_t flags;
};

void ruby_envs_init(struct ruby_vm *vm);

/* Simply reads it from `memory`. */
bool ruby_env_read(struct memory *memory, addr_t ep, struct ruby_env *env);

/* Whether a frame of `context` may read its environment by ruby_env_read_captured(). */
bool ruby_env_is_captured(const struct ruby_vm *vm, const struct context *context, addr_t ep);

/* Fetches those of these captured environments that are not known, in one request. */
void ruby_envs_fetch(struct ruby_vm *vm, const struct walk *walk, const addr_t *eps, size_t count);

/* What is read with `is_sure` is kept for the epoch, so `ep` must truly be in use. */
bool ruby_env_read_captured(struct ruby_vm *vm, const struct walk *walk, addr_t ep, bool is_sure,
			    struct ruby_env *env);

/* The environment around that of a frame.  It may be on either kind of memory. */
bool ruby_env_read_outer(struct ruby_vm *vm, struct memory *memory, const struct walk *walk,
			 addr_t ep, struct ruby_env *env);
