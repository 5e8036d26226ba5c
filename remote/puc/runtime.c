#include "remote/puc/vm.h"

static void detach(struct vm *vm)
{
	struct puc *puc = puc_of(vm);

	if (puc->validated)
		puc_names_deinit(puc);
	free(puc->cursors.items);
	free(puc->main_threads.items);
}

/* It needs no step: the interpreter is compiled C, and has unwind tables like any other. */
const struct runtime lua_runtime = {
	.name = "lua",
	.vm_size = sizeof(struct puc),
	.extract = lua_extract,
	.prepare = puc_prepare,
	.detach = detach,
	.walk = puc_walk,
	.read_locals = puc_read_locals,
	.name_frames = puc_name,
	.find_states = puc_find_states,
	.list_tasks = puc_list_tasks,
	.walk_task = puc_walk_task,
};
