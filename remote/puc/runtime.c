#include "remote/puc/vm.h"

enum {
	STATES_MAX = 4096,
};

static enum vm_readiness prepare(struct vm *vm, struct err *err)
{
	struct puc *puc = puc_of(vm);

	if (!puc->globals.limit)
		puc->globals = CACHE_OF(addr_t, STATES_MAX, NULL);
	return puc_prepare(vm, err);
}

static void detach(struct vm *vm)
{
	struct puc *puc = puc_of(vm);

	if (puc->validated)
		puc_names_deinit(puc);
	free(puc->cursors.items);
	cache_clear(&puc->globals);
	lua_coroutines_deinit(&puc->coroutines);
}

/* It needs no step: the interpreter is compiled C, and has unwind tables like any other. */
const struct runtime lua_runtime = {
	.name = "lua",
	.vm_size = sizeof(struct puc),
	.extract = lua_extract,
	.prepare = prepare,
	.detach = detach,
	.walk = puc_walk,
	.read_locals = puc_read_locals,
	.name_frames = puc_name,
	.find_states = puc_find_states,
	.list_tasks = puc_list_tasks,
	.walk_task = puc_walk_task,
	.read_counters = puc_read_counters,
	.take_census = puc_take_census,
};
