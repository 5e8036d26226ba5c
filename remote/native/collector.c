#include "remote/native/collector.h"

#include "extract/elf/cfi.h"

enum {
	VERDICTS_MAX = 4096
};

static bool is_entry(const struct vm *vm, collector_test *begins_at, addr_t address)
{
	struct cache *verdicts = &vm->module->binary->collector_verdicts;
	struct addr_range function;

	if (!cfi_function_at(vm->module->image, address, &function))
		return false;
	if (!verdicts->limit)
		*verdicts = CACHE_OF(bool, VERDICTS_MAX, NULL);

	bool *verdict = cache_get(verdicts, function.start);
	if (!verdict) {
		verdict = cache_put(verdicts, function.start);
		*verdict = begins_at(vm->module->image, &vm->layout, function.start);
	}
	return *verdict;
}

size_t collector_find_anchor(const struct vm *vm, collector_test *begins_at,
			     const struct walk *walk, size_t leaf, size_t end)
{
	for (size_t i = leaf; i < end; i++) {
		const struct native_frame *frame = &walk->native.items[i];

		if (frame->module == vm->module && !frame->plumbing &&
		    is_entry(vm, begins_at, native_frame_address(frame) - vm->module->bias))
			return i + 1;
	}
	return end;
}
