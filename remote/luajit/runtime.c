#include "remote/luajit/vm.h"

enum {
	UNIVERSES_MAX = 1024
};

static void release_universe(void *record)
{
	free(((struct lj_universe *)record)->traces.items);
}

static enum vm_readiness prepare(struct vm *vm, struct err *err)
{
	struct luajit *lj = luajit_of(vm);

	if (!lj->registers) {
		lj->registers = luajit_cpu_for(vm->layout.cpu);
		lj->lifter = lifter_create(vm->layout.cpu);
		lj->universes = CACHE_OF(struct lj_universe, UNIVERSES_MAX, release_universe);
		lj->call_sites = lj_call_site_cache();
		lj->codes = lj_code_cache();
		lj->traces = lj_trace_cache();
		lua_names_init(&lj->names, vm->functions);
	}
	return lj_probe(lj, err);
}

static void refine(struct vm *vm, struct memory *memory, struct walk *walk)
{
	struct luajit *lj = luajit_of(vm);

	lj_begin_walk(lj, walk);
	lj_add_inlined(lj, memory, walk);
	lj_learn_names(lj, memory, walk);
}

static void detach(struct vm *vm)
{
	struct luajit *lj = luajit_of(vm);

	lifter_destroy(lj->lifter);
	free(lj->entries.items);
	cache_clear(&lj->universes);
	cache_clear(&lj->call_sites);
	cache_clear(&lj->codes);
	cache_clear(&lj->traces);
	lua_names_deinit(&lj->names);
}

const struct runtime luajit_runtime = {
	.name = "luajit",
	.vm_size = sizeof(struct luajit),
	.extract = luajit_extract,
	.prepare = prepare,
	.detach = detach,
	.step = luajit_step,
	.walk = luajit_walk,
	.refine = refine,
	.name_frames = luajit_name,
};
