/* runtime.c - CRuby's row in the table of runtimes. */
#include "remote/ruby/envs.h"
#include "remote/ruby/heap.h"
#include "remote/ruby/jit.h"
#include "remote/ruby/locals.h"
#include "remote/ruby/locks.h"
#include "remote/ruby/names.h"
#include "remote/ruby/objects.h"
#include "remote/ruby/probe.h"
#include "remote/ruby/tasks.h"
#include "remote/ruby/walk.h"

enum {
	TIDS_MAX = 8192,
	KEYS_MAX = 4096,
	SITES_MAX = 32768,
};

#define LISTING_BUDGET ((struct budget){ .share = 0.01 })

static enum vm_readiness prepare(struct vm *base, struct err *err)
{
	struct ruby_vm *vm = ruby_vm_of(base);

	if (vm->ready)
		return VM_READY;
	if (!vm->recent) {
		vm->thread_of_tid = CACHE_OF(addr_t, TIDS_MAX, NULL);
		vm->proven_threads = CACHE_OF(bool, TIDS_MAX, NULL);
		vm->pushing_sites = CACHE_OF(bool, SITES_MAX, NULL);
		vm->dispatch_sites = CACHE_OF(bool, SITES_MAX, NULL);
		vm->keys = CACHE_OF(uint64_t, KEYS_MAX, NULL);
		vm->ivar_ids = CACHE_OF(uint64_t, KEYS_MAX, NULL);
		vm->first_names = CACHE_OF(bool, SITES_MAX, NULL);
		vm->listings = LISTING_BUDGET;
		ruby_envs_init(vm);
		ruby_objects_init(vm);
		ruby_jit_init(vm);
		ruby_names_init(vm);
	}

	enum vm_readiness readiness = ruby_probe_vm(vm, err);
	vm->ready = readiness == VM_READY;
	return readiness;
}

static void detach(struct vm *base)
{
	struct ruby_vm *vm = ruby_vm_of(base);

	ruby_workbench_leave(vm);
	lifter_destroy(vm->lifter);
	free(vm->threads.items);
	cache_clear(&vm->thread_of_tid);
	cache_clear(&vm->proven_threads);
	cache_clear(&vm->call_sites);
	cache_clear(&vm->pushing_sites);
	cache_clear(&vm->dispatch_sites);
	cache_clear(&vm->envs);
	cache_clear(&vm->answers);
	cache_clear(&vm->keys);
	cache_clear(&vm->ivar_ids);
	cache_clear(&vm->first_names);
	ruby_names_deinit(vm);
}

const struct runtime ruby_runtime = {
	.name = "ruby",
	.vm_size = sizeof(struct ruby_vm),
	.extract = ruby_extract,
	.prepare = prepare,
	.detach = detach,
	.copy_stacks = ruby_copy_stacks,
	.step = ruby_jit_step,
	.walk = ruby_walk,
	.read_locals = ruby_locals_read,
	.finish_runs = ruby_finish_runs,
	.name_frames = ruby_name_frames,
	.list_tasks = ruby_tasks_list,
	.walk_task = ruby_walk_task,
	.find_holder = ruby_locks_find_holder,
	.read_counters = ruby_read_counters,
	.take_census = ruby_take_census,
};
