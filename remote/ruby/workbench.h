/* workbench.h - the page cache and the evaluator, which all VMs of one Ruby binary share.
 *
 * They take a megabyte, and keep nothing that outlasts a sample but the binary's decoded code. */
#pragma once

#include "remote/ruby/vm.h"

/* Sets vm->recent and vm->eval. */
void ruby_workbench_join(struct ruby_vm *vm);
void ruby_workbench_leave(struct ruby_vm *vm);

/* Empties vm->recent.  It is apart from a walk's cache, which would fetch these pages again. */
void ruby_objects_refresh(struct ruby_vm *vm);

/* Call this before each use of vm->eval. */
void ruby_eval_begin(struct ruby_vm *vm, struct memory *data);
