#include "remote/luajit/inline/inlined.h"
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
		lj->traces = lj_trace_cache();
		lj->replays = LUA_SIDE_WORK;
		lua_codes_init(&lj->codes, vm, &lj_code_reader);
	}
	return lj_probe(lj, err);
}

static void finish_runs(struct vm *vm, struct memory *memory, struct walk *walk)
{
	struct luajit *lj = luajit_of(vm);

	lj_begin_walk(lj, walk);
	lj_add_inlined(lj, memory, walk);
}

static void detach(struct vm *vm)
{
	struct luajit *lj = luajit_of(vm);

	lifter_destroy(lj->lifter);
	free(lj->entries.items);
	cache_clear(&lj->universes);
	cache_clear(&lj->call_sites);
	cache_clear(&lj->traces);
	lua_codes_deinit(&lj->codes);
}

const struct runtime luajit_runtime = {
	.name = "luajit",
	.vm_size = sizeof(struct luajit),
	.extract = luajit_extract,
	.prepare = prepare,
	.detach = detach,
	.step = luajit_step,
	.walk = luajit_walk,
	.finish_runs = finish_runs,
	.name_frames = luajit_name,
};
