#include "remote/target.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "remote/host.h"

#define UPKEEP ((struct budget){ .share = 0.05, .burst_ns = 300 * NS_PER_MS })
#define REFUSAL_BACKOFF ((struct backoff_rule){ NS_PER_MS / 10, 1.25, 600 * NS_PER_SECOND })

static void remove_vm(struct vm **vms, size_t *count, const struct vm *vm)
{
	size_t kept = 0;

	for (size_t i = 0; i < *count; i++)
		if (vms[i] != vm)
			vms[kept++] = vms[i];
	*count = kept;
}

static void destroy_host(struct host *host)
{
	if (host->kind->detach)
		host->kind->detach(host);
	free(host);
}

static void attach_host(struct target *target, struct vm *vm, const struct host_kind *kind)
{
	struct host *host = xcalloc(1, kind->size);
	struct err err = { 0 };

	*host = (struct host){ kind, vm, .notices = &target->catalog->notices };

	enum extract_result result = kind->attach ? kind->attach(host, &err) : EXTRACT_DONE;
	if (result == EXTRACT_DONE) {
		*VEC_PUSH(vm->hosts) = host;
		return;
	}
	if (result == EXTRACT_FAILED)
		notices_add(host->notices, "%s: %s, so stacks will have no endpoint", kind->name,
			    err.cause);
	destroy_host(host);
}

static void attach_hosts(struct target *target, struct vm *vm, bool is_ready)
{
	vm->has_sought_hosts = is_ready;
	for (const struct host_kind *const *kind = host_kinds; *kind; kind++)
		if ((*kind)->runtime == vm->runtime && (*kind)->needs_no_vm != is_ready)
			attach_host(target, vm, *kind);
}

static void detach(struct target *target, struct vm *vm)
{
	remove_vm(target->vms.items, &target->vms.count, vm);
	remove_vm(target->starting.items, &target->starting.count, vm);
	remove_vm(target->refused.items, &target->refused.count, vm);
	for (size_t i = 0; i < vm->hosts.count; i++)
		destroy_host(vm->hosts.items[i]);
	free(vm->hosts.items);
	if (vm->runtime->detach)
		vm->runtime->detach(vm);
	free(vm);
}

static void start(struct target *target, struct vm *vm)
{
	*VEC_PUSH(target->vms) = vm;
	*VEC_PUSH(target->starting) = vm;
}

static void accept_vm(struct target *target, struct vm *vm)
{
	struct notices *notices = &target->catalog->notices;

	remove_vm(target->starting.items, &target->starting.count, vm);
	if (!vm->has_sought_hosts)
		attach_hosts(target, vm, true);
	if (!vm->refusal.stands)
		return;
	if (!notices_withdraw(notices, vm->refusal.notice))
		notices_add(notices, "%s: the layout fits now, and its %s frames are back",
			    image_path(vm->module->image), vm->runtime->name);
	vm->refusal.stands = false;
	vm->refusal.retries = (struct backoff){ 0 };
	target->has_recovered = true;
}

/* Tries grow rarer, so that a true misfit costs little and a passing one loses little. */
static void refuse_vm(struct target *target, struct vm *vm, const struct err *err)
{
	if (!vm->refusal.stands) {
		vm->refusal.stands = true;
		vm->refusal.notice = notices_add(
			&target->catalog->notices, "%s: %s; its %s frames will be missing",
			image_path(vm->module->image), err->cause, vm->runtime->name);
	}
	backoff_postpone(&vm->refusal.retries, REFUSAL_BACKOFF, clock_now());
	remove_vm(target->vms.items, &target->vms.count, vm);
	remove_vm(target->starting.items, &target->starting.count, vm);
	*VEC_PUSH(target->refused) = vm;
}

static void prepare(struct target *target, struct vm *vm)
{
	struct err err = { 0 };

	switch (vm->runtime->prepare(vm, &err)) {
	case VM_STARTING:
		break;
	case VM_READY:
		accept_vm(target, vm);
		break;
	case VM_REFUSED:
		refuse_vm(target, vm, &err);
		break;
	}
}

void target_prepare_vms(struct target *target, bool all)
{
	struct vm **vms = all ? target->vms.items : target->starting.items;

	/* Backward, because preparing may remove the entry. */
	for (size_t i = all ? target->vms.count : target->starting.count; i--;)
		prepare(target, vms[i]);
}

bool target_retry_vms(struct target *target)
{
	bool has_recovered = target->has_recovered;

	target->has_recovered = false;
	for (size_t i = target->refused.count; i--;) {
		struct vm *vm = target->refused.items[i];
		int64_t now = clock_now();

		if (backoff_is_due(&vm->refusal.retries, now) &&
		    budget_allows(&target->upkeep, now)) {
			remove_vm(target->refused.items, &target->refused.count, vm);
			start(target, vm);
		}
	}
	return has_recovered;
}

static void attach(struct target *target, struct module *module)
{
	module->attached = true;
	runtimes_examine(target->catalog, module->binary);
	for (size_t i = 0; i < module->binary->runtimes.count; i++) {
		struct found_runtime *found = &module->binary->runtimes.items[i];
		struct vm *vm = xcalloc(1, found->runtime->vm_size);

		*vm = (struct vm){
			.runtime = found->runtime,
			.space = &target->space,
			.module = module,
			.functions = target->catalog->functions,
			.notices = &target->catalog->notices,
			.layout = found->layout,
			.shared = &found->shared,
		};
		start(target, vm);
		attach_hosts(target, vm, false);
		prepare(target, vm);
	}
}

static bool has_unmapped_module(const struct space *space)
{
	for (size_t i = 0; i < space->modules.count; i++)
		if (!space->modules.items[i]->mapped)
			return true;
	return false;
}

static void update(struct target *target, const struct map_list *maps, const char *executable)
{
	struct space *space = &target->space;

	space->root = target->root;
	space->tid = target->live.tid;
	space_update(space, &target->catalog->binaries, maps,
		     &(struct file_places){ target->root, executable });
	if (target->observer && has_unmapped_module(space))
		target->observer->before_unload(target->observer);
	for (size_t i = target->vms.count; i--;)
		if (!target->vms.items[i]->module->mapped)
			detach(target, target->vms.items[i]);
	for (size_t i = target->refused.count; i--;)
		if (!target->refused.items[i]->module->mapped)
			detach(target, target->refused.items[i]);
	space_drop_unmapped(space, &target->catalog->binaries);
	for (size_t i = 0; i < space->modules.count; i++)
		if (!space->modules.items[i]->attached)
			attach(target, space->modules.items[i]);
}

bool target_refresh(struct target *target)
{
	pid_t tid = target->live.tid;

	if (!tid)
		return false;

	AUTO(free) char *text = proc_read_file("%d/maps", tid);
	AUTO(free) char *executable = xasprintf("/proc/%d/exe", tid);
	struct map_list maps = { 0 };
	if (!text)
		return false;
	proc_parse_maps(text, &maps);
	if (!maps.entries.count) {
		errno = ESRCH;
		return false;
	}
	free(target->root);
	target->root = xasprintf("/proc/%d/root", tid);
	update(target, &maps, executable);
	free(maps.entries.items);
	return true;
}

static bool read_program(struct target *target, pid_t tid, bool through_file)
{
	struct proc_stat stat;

	target->generation++;
	target->upkeep = UPKEEP;

	/* In this order, an exec in between is noticed at the next sample. */
	bool has_stat = proc_read_stat(tid, &stat);
	bool has_memory = live_memory_init(&target->live, tid, through_file);
	if (!has_stat || !has_memory)
		return false;
	target->space.stack_start = stat.stack_start;
	if (!target_refresh(target))
		return false;
	target->names.readings = (struct backoff){ 0 };
	program_names_update(&target->names, &target->space, clock_now());
	return true;
}

static void init(struct target *target, struct catalog *catalog, pid_t pid, struct memory *memory)
{
	*target = (struct target){
		.pid = pid,
		.catalog = catalog,
		.space = { .cpu = cpu_of_host(), .memory = memory },
		.live = LIVE_MEMORY_CLOSED,
		.upkeep = UPKEEP,
	};
}

bool target_init_live(struct target *target, struct catalog *catalog, pid_t pid, pid_t tid,
		      bool through_file)
{
	init(target, catalog, pid, &target->live.memory);
	target->space.live = &target->live;
	return read_program(target, tid, through_file);
}

void target_init_fixed(struct target *target, struct catalog *catalog, pid_t pid,
		       struct memory *memory, const struct map_list *maps, const char *root)
{
	init(target, catalog, pid, memory);
	target->root = xstrdup(root);
	update(target, maps, NULL);
}

bool target_restart(struct target *target)
{
	bool through_file = target->live.through_file;

	update(target, &(struct map_list){ 0 }, NULL);
	live_memory_deinit(&target->live);
	return read_program(target, target->live.tid, through_file);
}

bool target_read_counters(struct target *target, struct vm_counters *counters)
{
	bool has_any = false;

	*counters = (struct vm_counters){ 0 };
	for (size_t i = 0; i < target->vms.count; i++) {
		struct vm *vm = target->vms.items[i];

		has_any |= vm->runtime->read_counters(vm, counters);
	}
	return has_any;
}

void target_deinit(struct target *target)
{
	while (target->vms.count)
		detach(target, target->vms.items[0]);
	while (target->refused.count)
		detach(target, target->refused.items[0]);
	space_deinit(&target->space, &target->catalog->binaries);
	live_memory_deinit(&target->live);
	free(target->vms.items);
	free(target->starting.items);
	free(target->refused.items);
	free(target->root);
}

addr_t target_find_holder(const struct target *target, const struct lock_wait *wait)
{
	addr_t holder = 0;

	for (size_t i = 0; i < target->vms.count && !holder; i++) {
		struct vm *vm = target->vms.items[i];

		if (vm->runtime->find_holder)
			holder = vm->runtime->find_holder(vm, wait);
	}
	return holder;
}
