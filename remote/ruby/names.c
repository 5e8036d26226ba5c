/* An object that was seen on a stack is neither freed nor moved before the collector
 * enters a new phase.  So a label is checked against the target once per phase, and
 * otherwise costs no read at all. */
#include "remote/ruby/names.h"

#include "base/hash.h"
#include "remote/ruby/label.h"
#include "remote/ruby/objects.h"

enum {
	METHODS_MAX = 8192,
	LINES_MAX = 32768,
	ENV_DEPTH_MAX = 256,
	SVAR_ENTRY = 8,
};

struct method {
	struct label label;

	uint64_t serial; /* stands for it in the cache of lines */
	uint64_t queued; /* the last walk that put it in a batch */
};

void names_init(struct ruby_vm *vm)
{
	vm->methods = CACHE_OF(struct method, METHODS_MAX, NULL);
	vm->lines = CACHE_OF(int32_t, LINES_MAX, NULL);
}

static uint64_t key_of(uint64_t first, uint64_t second)
{
	return hash_word(hash_word(0, first), second) | 1;
}

static bool is_current(const struct ruby_vm *vm, const struct method *method)
{
	return method->label.gc_epoch == vm->snapshot.gc_epoch;
}

static struct method *find_cached(struct ruby_vm *vm, const struct callee *callee)
{
	struct method *method = cache_get(&vm->methods, key_of(callee->iseq, callee->entry));

	if (method && !is_current(vm, method))
		labels_check(vm, &(struct label *){ &method->label }, 1);
	return method && is_current(vm, method) ? method : NULL;
}

static struct method *read_method(struct ruby_vm *vm, const struct callee *callee)
{
	struct label label;

	vm->snapshot.has_new_names = true;
	if (!label_read(vm, callee, &label))
		return NULL;

	struct method *method = cache_put(&vm->methods, key_of(callee->iseq, callee->entry));
	*method = (struct method){ .label = label, .serial = ++vm->method_serial };
	return method;
}

/* Sets callee->entry to the method entry that an environment's slot leads to, or to 0. */
static struct method *follow_slot(struct ruby_vm *vm, struct memory *memory, addr_t slot,
				  struct callee *callee)
{
	callee->entry = slot;

	struct method *method = find_cached(vm, callee);
	if (method)
		return method;

	/* Once a method has used $~ or $_, the slot holds those, and they hold the entry. */
	enum object_type type = object_type(memory, &slot);
	if (type == TYPE_SVAR) {
		slot = callee->entry = ruby_pointer(memory, slot + SVAR_ENTRY);
		method = slot ? find_cached(vm, callee) : NULL;
		if (method)
			return method;
		type = object_type(memory, &slot);
	}
	if (type == TYPE_METHOD_ENTRY)
		return read_method(vm, callee);
	callee->entry = 0;
	return NULL;
}

/* A block belongs to the first method on the way out through its environments. */
static struct method *find_method(struct ruby_vm *vm, struct memory *memory,
				  const struct script_frame *frame)
{
	struct callee callee = { .iseq = frame->code };
	addr_t ep = frame->detail[DETAIL_EP];
	uint64_t env[3] = { frame->detail[DETAIL_ENTRY], 0, frame->kind };
	struct method *method;

	for (; callee.depth < ENV_DEPTH_MAX; callee.depth++) {
		callee.defined_by_block = !(env[2] & ENV_LOCAL);
		method = env[0] ? follow_slot(vm, memory, env[0], &callee) : NULL;
		if (method || callee.entry)
			return method;
		if (env[2] & ENV_LOCAL)
			break;
		ep = ruby_pointer(memory, ep - 8) & ~(addr_t)3;
		if (!ep || !mem_read(memory, ep - 16, env, sizeof env))
			return NULL;
	}
	if (!callee.iseq)
		return NULL;
	callee.defined_by_block = false;
	method = find_cached(vm, &callee);
	return method ? method : read_method(vm, &callee);
}

void names_check(struct ruby_vm *vm, const struct script_frame *frames, size_t count)
{
	struct label *labels[LABEL_BATCH_MAX];
	size_t stale = 0;

	for (size_t i = 0; i < count; i++) {
		struct method *method = cache_get(
			&vm->methods, key_of(frames[i].code, frames[i].detail[DETAIL_ENTRY]));

		if (!method || is_current(vm, method) || method->queued == vm->snapshot.serial)
			continue;
		method->queued = vm->snapshot.serial;
		labels[stale++] = &method->label;
		if (stale == LABEL_BATCH_MAX) {
			labels_check(vm, labels, stale);
			stale = 0;
		}
	}
	if (stale)
		labels_check(vm, labels, stale);
}

static int32_t find_line(struct ruby_vm *vm, const struct method *method, addr_t pc)
{
	uint64_t key = key_of(method->serial, pc);
	int32_t *line = cache_get(&vm->lines, key);

	if (!line) {
		vm->snapshot.has_new_names = true;
		line = cache_put(&vm->lines, key);
		*line = lines_find(vm->recent, &method->label.lines, pc);
	}
	return *line;
}

void names_fill(struct vm *base, struct memory *memory, const struct script_frame *frames,
		size_t count, struct frame *named)
{
	struct ruby_vm *vm = ruby_vm_of(base);

	for (size_t i = 0; i < count; i++) {
		const struct method *method =
			frames[i].marker ? NULL : find_method(vm, memory, &frames[i]);

		vm->snapshot.has_new_names |= !method && !frames[i].marker;
		if (!method)
			continue;
		named[i].function = method->label.function;
		named[i].line = frames[i].position ? find_line(vm, method, frames[i].position) : 0;
	}
	/* The thread runs on meanwhile, for long if lspy loses its CPU. */
	if (vm->snapshot.has_new_names &&
	    objects_epoch(vm, base->space->memory) != vm->snapshot.gc_epoch)
		base->named_too_late = true;
}

addr_t names_c_function(struct ruby_vm *vm, struct memory *memory, const struct script_frame *frame)
{
	const struct method *method = find_method(vm, memory, frame);

	return method ? method->label.c_function : 0;
}
