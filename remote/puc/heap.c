/* heap.c - PUC Lua's collector: its counters, its lists, and what it counts besides objects. */
#include "remote/lua/census.h"
#include "remote/lua/reach.h"
#include "remote/puc/graph.h"
#include "remote/puc/shapes.h"

struct string_table {
	addr_t slots;
	uint32_t count, slot_count;
};

/* The place of the registry, which the binary gives, vouches for the fields around it. */
static bool global_fits(struct puc_heap heap)
{
	return heap.layout->value[LUA_G_REGISTRY_TAG] - PUC_TAG == puc_shape(heap)->global.registry;
}

static uint64_t total_of(struct puc_heap heap, addr_t global)
{
	const struct puc_global_shape *shape = &puc_shape(heap)->global;
	struct {
		uint64_t total, debt;
	} counts;

	if (!mem_read(heap.memory, global + shape->total, &counts, sizeof counts))
		return 0;
	return counts.total + (uint64_t)shape->debt_sign * counts.debt;
}

bool puc_read_counters(struct vm *vm, struct vm_counters *counters)
{
	struct puc *puc = puc_of(vm);
	struct puc_heap heap = puc_heap_in(puc, vm->space->memory);
	bool has_state = false;

	for (size_t i = 0; i < puc->globals.entries.count; i++) {
		addr_t global = cache_key_at(&puc->globals, i);

		if (!checks_note(vm, CHECK_COLLECTOR, global_fits(heap)))
			return false;
		if (!puc_global_is_open(heap, global))
			continue;
		counters->heap_bytes += total_of(heap, global);
		counters->is_exact_in_bytes = has_state = true;
	}
	return has_state;
}

static struct string_table read_strings(const struct puc_graph *graph)
{
	addr_t field = graph->global + puc_shape(graph->heap)->global.strings;
	struct string_table table;

	return mem_read(graph->heap.memory, field, &table, sizeof table)
		       ? table
		       : (struct string_table){ 0 };
}

static void note_lists(struct lua_graph *base, struct lua_reach *reach)
{
	struct puc_graph *graph = CONTAINER_OF(base, struct puc_graph, graph);
	const struct puc_global_shape *shape = &puc_shape(graph->heap)->global;
	struct string_table strings = read_strings(graph);
	size_t count = lua_reach_allow(reach, shape->lists_strings_apart ? strings.slot_count : 0);
	addr_t first;

	for (addr_t field = shape->lists.start; field < shape->lists.end; field += WORD) {
		first = puc_word(graph->heap, graph->global + field);

		/* The sweeper may point at the start of a list, which is in the global state. */
		if (first - graph->global >= shape->roots.end)
			lua_reach_note_listed(reach,
					      lua_graph_object_at(&graph->graph, first).address);
	}
	for (size_t i = 0; i < count; i++) {
		if (!mem_u64(graph->heap.memory, strings.slots + i * WORD, &first))
			return;
		lua_reach_note_listed(reach, first);
	}
}

/* The metatables of the basic types are among these. */
static void add_own_parts(struct puc_graph *graph)
{
	const struct puc_global_shape *shape = &puc_shape(graph->heap)->global;

	for (addr_t field = shape->roots.start; field < shape->roots.end; field += WORD) {
		struct lua_object object = lua_graph_object_at(
			&graph->graph, puc_word(graph->heap, graph->global + field));

		if (object.kind == LUA_KIND_TABLE)
			lua_graph_add_root(&graph->graph, LUA_ROOT_VM, object);
	}
	lua_graph_add_overhead(&graph->graph, "state", shape->roots.end);
	lua_graph_add_overhead(&graph->graph, "string table",
			       (uint64_t)read_strings(graph).slot_count * WORD);
	if (shape->buffer_size_at)
		lua_graph_add_overhead(
			&graph->graph, "scratch buffer",
			puc_word(graph->heap, graph->global + shape->buffer_size_at));
}

void puc_take_census(struct vm *vm, struct census *census)
{
	struct puc_graph graph;

	for (size_t cursor = 0; puc_next_graph(puc_of(vm), &cursor, &graph);) {
		graph.graph.note_lists = note_lists;
		add_own_parts(&graph);
		lua_take_census(&graph.graph, vm->space, total_of(graph.heap, graph.global),
				census);
		lua_graph_deinit(&graph.graph);
	}
}
