/* lua_globals.c - labels from a Lua program's global variables, at the moment of the sample. */
#include "remote/host.h"
#include "remote/luajit/paths.h"
#include "remote/puc/vm.h"

static const struct label_path *next_path(const struct walk *walk, const struct label_path *after)
{
	return label_paths_next(walk->in.requests.chosen, PATH_LUA_GLOBALS, after);
}

static void walk_luajit(struct host *host, struct walk *walk)
{
	struct luajit *lj = luajit_of(host->vm);

	lj_begin_walk(lj, walk);
	if (!lj->ready || !lj->entries.count)
		return;
	for (const struct label_path *path = NULL; (path = next_path(walk, path));)
		lj_path_follow(lj, walk, lj->entries.items[0].thread.globals, path);
}

static struct puc_value puc_field(struct puc_heap heap, struct puc_value table,
				  const struct path_key *key)
{
	struct puc_table items;
	struct puc_value item = { 0 };

	if (!puc_value_is(table, PUC_TABLE))
		return item;
	if (key->kind == PATH_KEY_NAME)
		return puc_find_field(heap, table.payload, key->text);
	if (puc_read_table(heap, table.payload, &items) && key->index - 1 < items.array_count)
		puc_read_item(heap, &items, key->index - 1, &item);
	return item;
}

static void walk_puc(struct host *host, struct walk *walk)
{
	const struct puc *puc = puc_of(host->vm);
	struct puc_heap heap = puc_heap_in(puc, walk->in.memory);

	if (!next_path(walk, NULL) || !puc->validated || !puc->cursors.count ||
	    !walk_next_frame(walk, host->vm, &(struct walk_cursor){ 0 }))
		return;

	addr_t registry = puc_registry(heap, puc->cursors.items[0].state);
	struct puc_value globals =
		puc_find_field(heap, puc_find_field(heap, registry, "_LOADED").payload, "_G");
	for (const struct label_path *path = NULL; (path = next_path(walk, path));) {
		struct puc_value value = globals;

		for (size_t i = 0; i < path->key_count; i++)
			value = puc_field(heap, value, &path->keys[i]);
		lua_value_label(heap.memory, puc_value_decode(heap, value), path, &walk->labels);
	}
}

const struct host_kind luajit_globals_host = {
	.name = "LuaJIT's globals",
	.runtime = &luajit_runtime,
	.size = sizeof(struct host),
	.walk = walk_luajit,
};

const struct host_kind lua_globals_host = {
	.name = "Lua's globals",
	.runtime = &lua_runtime,
	.size = sizeof(struct host),
	.walk = walk_puc,
};
