/* A name costs no read while its lease holds, and is then checked against the target again. */
#include "remote/ruby/names.h"

#include <sys/param.h>

#include "base/hash.h"
#include "remote/ruby/collector.h"
#include "remote/ruby/envs.h"
#include "remote/ruby/method.h"
#include "remote/ruby/objects.h"

enum {
	METHODS_MAX = 8192,
	SLOTS_MAX = 2048,
	SITES_MAX = 32768,
	ENV_DEPTH_MAX = 256,
	SVAR_ENTRY = 8,
	PREFETCHED_SITES_MAX = 128,
};

struct method {
	uint64_t serial; /* It tells a method from one that took its place. */
	uint64_t queued; /* the last walk that put it in a batch */
	struct method_name name;
};

/* One position in a method.  Most frames are named by this record alone. */
struct site {
	struct found_method found;
	struct lease lease;
	uint64_t method_serial;
};

/* An environment's slot that holds something else than a method entry. */
struct detour {
	addr_t entry; /* to which it leads; 0 if to none */
	struct lease lease;
};

void ruby_names_init(struct ruby_vm *vm)
{
	vm->methods = CACHE_OF(struct method, METHODS_MAX, NULL);
	vm->slots = CACHE_OF(struct detour, SLOTS_MAX, NULL);
	vm->sites = CACHE_OF(struct site, SITES_MAX, NULL);
}

void ruby_names_deinit(struct ruby_vm *vm)
{
	cache_clear(&vm->methods);
	cache_clear(&vm->slots);
	cache_clear(&vm->sites);
	free(vm->found.items);
	free(vm->unfound.items);
	free(vm->by_depth.items);
}

static uint64_t key_of(uint64_t first, uint64_t second)
{
	return hash_word(hash_word(0, first), second) | 1;
}

static bool is_current(const struct ruby_vm *vm, const struct method *method)
{
	return ruby_lease_holds(vm, method->name.lease);
}

static struct method *find_cached(struct ruby_vm *vm, const struct callee *callee)
{
	struct method *method = cache_get(&vm->methods, key_of(callee->iseq, callee->entry));

	if (method && !is_current(vm, method))
		ruby_methods_check(vm, &(struct method_name *){ &method->name }, 1);
	return method && is_current(vm, method) ? method : NULL;
}

/* The method entry that an environment's slot leads to; 0 if there is none. */
static addr_t entry_in_slot(struct ruby_vm *vm, const struct walk *walk, addr_t slot)
{
	struct detour *detour = cache_get(&vm->slots, slot);
	addr_t object = slot, entry = slot;

	if (detour && ruby_lease_holds(vm, detour->lease))
		return detour->entry;
	vm->notes.has_read_later = true;

	/* Once a method has used $~ or $_, the slot holds those, and they hold the entry. */
	enum object_type type = ruby_object_type(vm->recent, &object);
	uint64_t flags = mem_pointer(vm->recent, slot);
	if (type == TYPE_SVAR) {
		object = entry = mem_pointer(vm->recent, object + SVAR_ENTRY);
		type = ruby_object_type(vm->recent, &object);
	}
	if (type != TYPE_METHOD_ENTRY)
		entry = 0;
	if (entry != slot && walk->in.view != VIEW_UNHELD) {
		detour = cache_put(&vm->slots, slot);
		*detour = (struct detour){ entry, ruby_lease_for(vm, flags) };
	}
	return entry;
}

static uint64_t site_key(const struct callee *callee, addr_t pc)
{
	return key_of(key_of(callee->iseq, callee->entry), pc);
}

static const struct site *renew_site(struct ruby_vm *vm, const struct method *method,
				     const struct callee *callee, addr_t pc)
{
	struct site *site = cache_get(&vm->sites, site_key(callee, pc));

	if (!site || site->method_serial != method->serial) {
		vm->notes.has_read_later = true;
		site = cache_put(&vm->sites, site_key(callee, pc));
		site->method_serial = method->serial;
		site->found = (struct found_method){
			.function = method->name.function,
			.c_function = method->name.c_function,
			.line = pc ? ruby_lines_find(vm->recent, &method->name.lines, pc) : 0,
		};
	}
	site->lease = method->name.lease;
	return site;
}

/* NULL if the callee is new to us. */
static const struct site *find_known_site(struct ruby_vm *vm, const struct callee *callee,
					  addr_t pc)
{
	const struct site *site = cache_get(&vm->sites, site_key(callee, pc));

	if (site && ruby_lease_holds(vm, site->lease))
		return site;

	const struct method *method = find_cached(vm, callee);
	return method ? renew_site(vm, method, callee, pc) : NULL;
}

static const struct site *find_or_read(struct ruby_vm *vm, const struct callee *callee, addr_t pc)
{
	const struct site *site = find_known_site(vm, callee, pc);
	struct method_name name;

	if (site)
		return site;
	vm->notes.has_read_later = true;
	if (!ruby_method_read(vm, callee, &name))
		return NULL;

	struct method *method = cache_put(&vm->methods, key_of(callee->iseq, callee->entry));
	*method = (struct method){ .name = name, .serial = ++vm->method_serial };
	return renew_site(vm, method, callee, pc);
}

/* A block belongs to the first method on the way out through its environments. */
static const struct site *find_site(struct ruby_vm *vm, struct memory *memory,
				    const struct walk *walk, const struct script_frame *frame)
{
	struct callee callee = { .iseq = frame->code };
	struct ruby_env env = { frame->detail[DETAIL_ENTRY], frame->detail[DETAIL_OUTER],
				frame->kind };
	addr_t pc = frame->position;

	for (; callee.depth < ENV_DEPTH_MAX; callee.depth++) {
		callee.defined_by_block = !(env.flags & ENV_LOCAL);
		callee.entry = env.entry;

		const struct site *site = env.entry ? find_known_site(vm, &callee, pc) : NULL;
		if (site)
			return site;
		callee.entry = env.entry ? entry_in_slot(vm, walk, env.entry) : 0;
		if (callee.entry)
			return find_or_read(vm, &callee, pc);
		if (env.flags & ENV_LOCAL)
			break;

		addr_t outer = env.outer & ~(addr_t)OUTER_FLAGS;
		bool has_outer = ruby_env_read_outer(vm, memory, walk, outer, &env);
		if (!has_outer)
			return NULL;
	}
	callee.defined_by_block = false;
	return callee.iseq ? find_or_read(vm, &callee, pc) : NULL;
}

static struct named_frame *last_at_depth(const struct ruby_vm *vm, const struct walk *walk,
					 size_t index)
{
	return &vm->by_depth.items[walk->script.count - 1 - index];
}

static uint64_t frame_site_key(const struct script_frame *frame)
{
	return site_key(&(struct callee){ frame->code, .entry = frame->detail[DETAIL_ENTRY] },
			frame->position);
}

/* Names the frames that are as they were last time, which most are, and lists the others in
 * vm->unfound.  That reads one array, and no hash table. */
static void find_repeated_frames(struct ruby_vm *vm, const struct walk *walk, size_t first)
{
	vm->unfound.count = 0;
	while (vm->by_depth.count < walk->script.count)
		*VEC_PUSH(vm->by_depth) = (struct named_frame){ 0 };
	for (struct walk_cursor cursor = { 0 }; walk_next_frame(walk, &vm->base, &cursor);) {
		const struct named_frame *last = last_at_depth(vm, walk, cursor.index);
		uint64_t key = frame_site_key(&walk->script.items[cursor.index]);

		if (cursor.index < first)
			continue;
		if (last->site_key == key && ruby_lease_holds(vm, last->lease))
			vm->found.items[cursor.index] = last->found;
		else
			*VEC_PUSH(vm->unfound) = cursor.index;
	}
}

static void prefetch_sites(const struct ruby_vm *vm, const struct walk *walk)
{
	uint64_t keys[PREFETCHED_SITES_MAX];
	size_t count = MIN(vm->unfound.count, ARRAY_SIZE(keys));

	for (size_t i = 0; i < count; i++)
		keys[i] = frame_site_key(&walk->script.items[vm->unfound.items[i]]);
	table_prefetch(&vm->sites.entries, keys, count);
}

/* Takes from vm->unfound the frames that need nothing but their site. */
static void find_plain_frames(struct ruby_vm *vm, const struct walk *walk)
{
	size_t count = vm->unfound.count;

	prefetch_sites(vm, walk);
	vm->unfound.count = 0;
	for (size_t i = 0; i < count; i++) {
		size_t index = vm->unfound.items[i];
		const struct script_frame *frame = &walk->script.items[index];
		uint64_t key = frame_site_key(frame);
		const struct site *site =
			frame->detail[DETAIL_ENTRY] ? cache_get(&vm->sites, key) : NULL;

		if (!site || !ruby_lease_holds(vm, site->lease)) {
			*VEC_PUSH(vm->unfound) = index;
			continue;
		}
		vm->found.items[index] = site->found;
		*last_at_depth(vm, walk, index) =
			(struct named_frame){ key, site->lease, site->found };
	}
}

/* Checks in a few requests most of what naming the frames would check one by one. */
static void check_methods(struct ruby_vm *vm, const struct walk *walk)
{
	struct method_name *names[METHOD_BATCH_MAX];
	size_t due = 0;

	for (size_t i = 0; i < vm->unfound.count; i++) {
		const struct script_frame *frame = &walk->script.items[vm->unfound.items[i]];
		struct method *method =
			cache_get(&vm->methods, key_of(frame->code, frame->detail[DETAIL_ENTRY]));

		if (!method || is_current(vm, method) || method->queued == vm->notes.serial)
			continue;
		method->queued = vm->notes.serial;
		names[due++] = &method->name;
		if (due == METHOD_BATCH_MAX) {
			ruby_methods_check(vm, names, due);
			due = 0;
		}
	}
	if (due)
		ruby_methods_check(vm, names, due);
}

void ruby_names_find(struct ruby_vm *vm, struct memory *memory, const struct walk *walk,
		     size_t first)
{

	VEC_RESERVE(vm->found, walk->script.count);
	find_repeated_frames(vm, walk, first);
	find_plain_frames(vm, walk);
	check_methods(vm, walk);
	for (size_t i = 0; i < vm->unfound.count; i++) {
		size_t index = vm->unfound.items[i];
		const struct site *site = find_site(vm, memory, walk, &walk->script.items[index]);

		vm->found.items[index] = site ? site->found : (struct found_method){ 0 };
		/* Its method may have been freed. */
		vm->notes.has_read_later |= !site;
	}
}

void ruby_names_fill(const struct ruby_vm *vm, const struct walk *walk, struct frame *named)
{
	for (struct walk_cursor cursor = { 0 }; walk_next_frame(walk, &vm->base, &cursor);) {
		const struct script_frame *frame = &walk->script.items[cursor.index];

		if (frame->marker)
			continue;
		named[cursor.index].function = vm->found.items[cursor.index].function;
		/* Placing the frames takes away a position that cannot be trusted. */
		named[cursor.index].line = frame->position ? vm->found.items[cursor.index].line : 0;
	}
}

addr_t ruby_names_c_function(const struct ruby_vm *vm, const struct walk *walk,
			     const struct script_frame *frame)
{
	return vm->found.items[frame - walk->script.items].c_function;
}
