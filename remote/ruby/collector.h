/* collector.h - for how long what was read from Ruby's heap stays true.
 *
 * An object that was seen on a stack is neither freed nor moved before the collector enters a new
 * phase.  We call that time an epoch.  An old object stays even longer, since only a major
 * collection frees or moves it.
 *
 * Where the collector cannot be read, as when each ractor has its own, an epoch is one sample. */
#pragma once

#include "remote/ruby/vm.h"

/* Sets vm->notes.gc, as of the walk's moment. */
void ruby_collector_read(struct ruby_vm *vm, const struct walk *walk);

/* 0 once the program has started a second ractor. */
static inline addr_t ruby_collector_only_ractor(const struct ruby_vm *vm, struct memory *memory)
{
	return mem_pointer(memory, ruby_address(vm, RUBY_SINGLE_RACTOR));
}

/* From Ruby 4.1 each ractor has a heap, and any of them may collect what all share.  One heap then
 * says nothing of the whole, so once there are several, this forgets vm->objspace. */
void ruby_collector_check_ractors(struct ruby_vm *vm, struct memory *memory);

/* Looks for what long leases need, until it has found that.  No thread may be held. */
void ruby_collector_probe(struct ruby_vm *vm);

/* Whether what was on a stack at the walk's moment is still where it was. */
bool ruby_collector_has_spared(const struct ruby_vm *vm, struct later_memory later);

/* For what was read from objects that are in use.  `flags` is the AND of their first words. */
struct lease ruby_lease_for(const struct ruby_vm *vm, uint64_t flags);

static inline bool ruby_lease_holds(const struct ruby_vm *vm, struct lease lease)
{
	return lease.epoch == (lease.is_long ? vm->notes.gc.major_epoch : vm->notes.gc.epoch);
}
