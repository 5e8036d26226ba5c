/* runtime.c - LuaJIT's row in the table of runtimes.  It stands above inline/, which it calls. */
#include "extract/runtimes/collectors.h"
#include "remote/luajit/inline/inlined.h"
#include "remote/luajit/vm.h"
#include "remote/native/collector.h"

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
		lj->path_keys =
			CACHE_OF(addr_t, (size_t)2 * CHOSEN_LABELS_MAX * PATH_KEYS_MAX, NULL);
		lj->replays = LUA_SIDE_WORK;
		lua_codes_init(&lj->codes, vm, &lj_code_reader);
	}
	return lj_probe(lj, err);
}

/* The walk has put "[gc]" just above the Lua frames, though a C function or the parser may lie
 * between those and the collector. */
static void place_collectors(const struct luajit *lj, struct walk *walk)
{
	size_t leaf = 0;

	for (size_t i = 0; i < lj->entries.count; i++) {
		const struct lj_entry *entry = &lj->entries.items[i];

		if (!entry->has_run || entry->anchor >= walk->native.count)
			continue;

		struct script_run *run = &walk->runs.items[entry->run];
		size_t anchor = entry->anchor;
		if (run->state == VM_GC && run->count && entry->anchor != lj->gap_anchor)
			anchor = collector_find_anchor(&lj->vm, collectors_luajit_begins_at, walk,
						       leaf, anchor);
		leaf = entry->anchor + 1;
		if (anchor == entry->anchor)
			continue;

		struct script_run marker = { run->vm, anchor, run->first, 1, VM_GC };
		run->first++;
		run->count--;
		*VEC_PUSH(walk->runs) = marker;
	}
}

static void finish_runs(struct vm *vm, struct memory *memory, struct walk *walk)
{
	struct luajit *lj = luajit_of(vm);

	lj_begin_walk(lj, walk);
	lj_add_inlined(lj, memory, walk);
	place_collectors(lj, walk);
}

static void detach(struct vm *vm)
{
	struct luajit *lj = luajit_of(vm);

	lifter_destroy(lj->lifter);
	free(lj->entries.items);
	cache_clear(&lj->universes);
	cache_clear(&lj->call_sites);
	cache_clear(&lj->path_keys);
	cache_clear(&lj->traces);
	lua_codes_deinit(&lj->codes);
	lua_coroutines_deinit(&lj->coroutines);
}

const struct runtime luajit_runtime = {
	.name = "luajit",
	.vm_size = sizeof(struct luajit),
	.extract = luajit_extract,
	.prepare = prepare,
	.detach = detach,
	.step = luajit_step,
	.walk = luajit_walk,
	.read_locals = luajit_read_locals,
	.finish_runs = finish_runs,
	.name_frames = luajit_name,
	.find_states = luajit_find_states,
	.list_tasks = luajit_list_tasks,
	.walk_task = luajit_walk_task,
	.read_counters = luajit_read_counters,
	.take_census = luajit_take_census,
};
