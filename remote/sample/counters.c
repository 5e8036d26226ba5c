#include "remote/sample/counters.h"

bool counters_read(struct target *target, struct vm_counters *counters)
{
	bool has_any = false;

	*counters = (struct vm_counters){ 0 };
	for (size_t i = 0; i < target->vms.count; i++) {
		struct vm *vm = target->vms.items[i];

		has_any |= vm->runtime->read_counters(vm, counters);
	}
	return has_any;
}
