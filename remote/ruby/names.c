/* An object that was seen on a stack is neither freed nor moved before the collector
 * enters a new phase.  So a name is checked against the target once per phase, and
 * otherwise costs no read at all. */
#include "remote/ruby/names.h"

#include "base/hash.h"
#include "remote/ruby/envs.h"
#include "remote/ruby/method.h"
#include "remote/ruby/objects.h"

enum {
	METHODS_MAX = 8192,
	SLOTS_MAX = 2048,
	LINES_MAX = 32768,
	ENV_DEPTH_MAX = 256,
	SVAR_ENTRY = 8,
	OUTER_FLAGS = 3,
};

struct method {
	uint64_t serial; /* stands for it in the cache of lines */
	uint64_t queued; /* the last walk that put it in a batch */
	struct method_name name;
};

/* An environment's slot that holds something else than a method entry. */
struct detour {
	addr_t entry; /* to which it leads; 0 if to none */
	uint64_t gc_epoch;
};

struct namer {
	struct ruby_vm *vm;
	struct memory *memory;
	const struct walk *walk;
};

void ruby_names_init(struct ruby_vm *vm)
{
	vm->methods = CACHE_OF(struct method, METHODS_MAX, NULL);
	vm->slots = CACHE_OF(struct detour, SLOTS_MAX, NULL);
	vm->lines = CACHE_OF(int32_t, LINES_MAX, NULL);
}

void ruby_names_deinit(struct ruby_vm *vm)
{
	cache_clear(&vm->methods);
	cache_clear(&vm->slots);
	cache_clear(&vm->lines);
	free(vm->found.items);
}

static uint64_t key_of(uint64_t first, uint64_t second)
{
	return hash_word(hash_word(0, first), second) | 1;
}

static bool is_current(const struct ruby_vm *vm, const struct method *method)
{
	return method->name.gc_epoch == vm->notes.gc_epoch;
}

static struct method *find_cached(struct ruby_vm *vm, const struct callee *callee)
{
	struct method *method = cache_get(&vm->methods, key_of(callee->iseq, callee->entry));

	if (method && !is_current(vm, method))
		ruby_methods_check(vm, &(struct method_name *){ &method->name }, 1);
	return method && is_current(vm, method) ? method : NULL;
}

static struct method *read_method(struct ruby_vm *vm, const struct callee *callee)
{
	struct method_name name;

	vm->notes.has_read_later = true;
	if (!ruby_method_read(vm, callee, &name))
		return NULL;

	struct method *method = cache_put(&vm->methods, key_of(callee->iseq, callee->entry));
	*method = (struct method){ .name = name, .serial = ++vm->method_serial };
	return method;
}

/* The method entry that an environment's slot leads to; 0 if there is none. */
static addr_t entry_in_slot(const struct namer *namer, addr_t slot)
{
	struct ruby_vm *vm = namer->vm;
	struct detour *detour = cache_get(&vm->slots, slot);
	addr_t object = slot, entry = slot;

	if (detour && detour->gc_epoch == vm->notes.gc_epoch)
		return detour->entry;
	vm->notes.has_read_later = true;

	/* Once a method has used $~ or $_, the slot holds those, and they hold the entry. */
	enum object_type type = ruby_object_type(vm->recent, &object);
	if (type == TYPE_SVAR) {
		object = entry = ruby_pointer(vm->recent, object + SVAR_ENTRY);
		type = ruby_object_type(vm->recent, &object);
	}
	if (type != TYPE_METHOD_ENTRY)
		entry = 0;
	if (entry != slot && namer->walk->in.view != VIEW_UNHELD) {
		detour = cache_put(&vm->slots, slot);
		*detour = (struct detour){ entry, vm->notes.gc_epoch };
	}
	return entry;
}

static struct method *find_or_read(struct ruby_vm *vm, const struct callee *callee)
{
	struct method *method = find_cached(vm, callee);

	return method ? method : read_method(vm, callee);
}

/* A block belongs to the first method on the way out through its environments. */
static struct method *find_method(const struct namer *namer, const struct script_frame *frame)
{
	struct ruby_vm *vm = namer->vm;
	struct callee callee = { .iseq = frame->code };
	struct ruby_env env = { frame->detail[DETAIL_ENTRY], frame->detail[DETAIL_OUTER],
				frame->kind };

	for (; callee.depth < ENV_DEPTH_MAX; callee.depth++) {
		callee.defined_by_block = !(env.flags & ENV_LOCAL);
		callee.entry = env.entry;

		struct method *method = env.entry ? find_cached(vm, &callee) : NULL;
		if (method)
			return method;
		callee.entry = env.entry ? entry_in_slot(namer, env.entry) : 0;
		if (callee.entry)
			return find_or_read(vm, &callee);
		if (env.flags & ENV_LOCAL)
			break;

		addr_t outer = env.outer & ~(addr_t)OUTER_FLAGS;
		bool has_outer = ruby_env_read_outer(vm, namer->memory, namer->walk, outer, &env);
		if (!has_outer)
			return NULL;
	}
	callee.defined_by_block = false;
	return callee.iseq ? find_or_read(vm, &callee) : NULL;
}

/* Checks in a few requests most of what naming the frames would check one by one. */
static void check_methods(struct ruby_vm *vm, const struct walk *walk)
{
	struct method_name *names[METHOD_BATCH_MAX];
	size_t due = 0;

	for (struct walk_cursor cursor = { 0 }; walk_next_frame(walk, &vm->base, &cursor);) {
		const struct script_frame *frame = &walk->script.items[cursor.index];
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

static int32_t find_line(struct ruby_vm *vm, const struct method *method, addr_t pc)
{
	uint64_t key = key_of(method->serial, pc);
	int32_t *line = cache_get(&vm->lines, key);

	if (!line) {
		vm->notes.has_read_later = true;
		line = cache_put(&vm->lines, key);
		*line = ruby_lines_find(vm->recent, &method->name.lines, pc);
	}
	return *line;
}

static struct found_method find_for_frame(const struct namer *namer,
					  const struct script_frame *frame)
{
	const struct method *method = find_method(namer, frame);

	if (!method) {
		/* It may have been freed. */
		namer->vm->notes.has_read_later = true;
		return (struct found_method){ 0 };
	}
	return (struct found_method){
		.function = method->name.function,
		.c_function = method->name.c_function,
		.line = frame->position ? find_line(namer->vm, method, frame->position) : 0,
	};
}

void ruby_names_find(struct ruby_vm *vm, struct memory *memory, const struct walk *walk,
		     size_t first)
{
	const struct namer namer = { vm, memory, walk };

	check_methods(vm, walk);
	VEC_RESERVE(vm->found, walk->script.count);
	for (struct walk_cursor cursor = { 0 }; walk_next_frame(walk, &vm->base, &cursor);)
		if (cursor.index >= first)
			vm->found.items[cursor.index] =
				find_for_frame(&namer, &walk->script.items[cursor.index]);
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
