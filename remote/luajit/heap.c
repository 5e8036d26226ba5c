/* heap.c - LuaJIT's collector: its counters, its lists, and what it counts besides objects. */
#include <sys/param.h>

#include "remote/lua/census.h"
#include "remote/lua/reach.h"
#include "remote/luajit/graph.h"
#include "remote/luajit/sizes.h"
#include "remote/luajit/trace.h"

enum {
	FIELDS_SEARCHED = 512, /* bytes of a global state */
	ALLOCATOR_SIZE = 2 * WORD,
	STRING_SLOTS_MIN = 256,
	STRING_CHAIN_FLAG = 1,

	/* The collector's state has two sizes, eight bytes of flags, six lists, and its debt. */
	COLLECTOR_FLAGS_SIZE = 8,
	COLLECTOR_PHASE = 1, /* among the flags; 0 between two cycles */
	LIST_ALL = 0,
	LIST_TO_FINALIZE = 5,
	LIST_COUNT,

	/* From the running thread on, the global state has the FFI's state and its own roots. */
	C_TYPES_SEARCHED = 4,
	ROOTS_SEARCHED = 50,
	C_TYPES_OWNER = 24, /* an offset in the FFI's state */
};

struct string_table {
	addr_t slots;
	uint32_t mask, count;
};

static bool is_string_table(const struct space *space, struct string_table table)
{
	const struct mapping *mapping = space_mapping_at(space, table.slots);
	uint64_t slots = table.mask + UINT64_C(1);

	return mapping && mapping->writable && slots >= STRING_SLOTS_MIN && powerof2(slots) &&
	       table.count && table.count <= 2 * slots;
}

/* The collector's state follows the allocator, which is the first function that is named. */
void lj_probe_collector(struct luajit *lj, addr_t g)
{
	const struct space *space = lj->vm.space;
	struct layout *layout = &lj->vm.layout;
	struct string_table table;

	for (int64_t at = 0; at < FIELDS_SEARCHED; at += WORD) {
		if (!mem_read(space->memory, g + (addr_t)at, &table, sizeof table))
			return;

		const struct mapping *mapping = space_mapping_at(space, table.slots);
		if (!layout_has(layout, LJ_G_COLLECTOR) && mapping && mapping->executable)
			layout_set(layout, LJ_G_COLLECTOR, at + ALLOCATOR_SIZE, ORIGIN_PROBE);
		if (!layout_has(layout, LJ_G_STRINGS) && is_string_table(space, table))
			layout_set(layout, LJ_G_STRINGS, at, ORIGIN_PROBE);
		if (layout_has(layout, LJ_G_COLLECTOR) && layout_has(layout, LJ_G_STRINGS))
			return;
	}
}

static addr_t flags_field(struct lj_heap heap, addr_t g)
{
	return g + lj_offset(heap, LJ_G_COLLECTOR) + 2 * lj_offset(heap, LJ_REF_SIZE);
}

static addr_t list_field(struct lj_heap heap, addr_t g, size_t list)
{
	return flags_field(heap, g) + COLLECTOR_FLAGS_SIZE + list * lj_offset(heap, LJ_REF_SIZE);
}

static bool is_in_cycle(struct lj_heap heap, addr_t g)
{
	uint8_t phase;

	return mem_u8(heap.memory, flags_field(heap, g) + COLLECTOR_PHASE, &phase) && phase;
}

static uint64_t total_of(struct lj_heap heap, addr_t g)
{
	return lj_read_ref(heap, g + lj_offset(heap, LJ_G_COLLECTOR));
}

/* The total counts the state itself, and the list of all objects is never empty. */
static bool collector_fits(struct lj_heap heap, addr_t g)
{
	addr_t first = lj_read_ref(heap, list_field(heap, g, LIST_ALL));
	uint8_t type;

	return layout_has(heap.layout, LJ_G_COLLECTOR) &&
	       total_of(heap, g) >= lj_offset(heap, LJ_G_DISPATCH) &&
	       mem_u8(heap.memory, first + lj_offset(heap, LJ_OBJECT_TYPE), &type) &&
	       type > LJ_STRING && type <= LJ_USERDATA;
}

bool luajit_read_counters(struct vm *vm, struct vm_counters *counters)
{
	struct luajit *lj = luajit_of(vm);
	struct lj_heap heap = lj_heap_in(lj, vm->space->memory);
	bool has_state = false;

	if (!lj->ready)
		return false;

	size_t cursor = 0;
	for (addr_t g; (g = lj_next_state(lj, &cursor));) {
		if (!CHECKS_PASS(vm, CHECK_COLLECTOR, collector_fits(heap, g)))
			return false;
		counters->heap_bytes += total_of(heap, g);
		counters->debt += lj_read_ref(heap, list_field(heap, g, LIST_COUNT));
		counters->is_in_cycle |= is_in_cycle(heap, g);
		counters->collects_in_small_steps = true;
		counters->is_exact_in_bytes = has_state = true;
	}
	return has_state;
}

static struct string_table read_strings(const struct lj_graph *graph)
{
	struct string_table table;
	addr_t field = graph->g + lj_offset(graph->heap, LJ_G_STRINGS);
	bool is_read = layout_has(graph->heap.layout, LJ_G_STRINGS) &&
		       mem_read(graph->heap.memory, field, &table, sizeof table);

	return is_read && table.slots ? table : (struct string_table){ 0 };
}

static uint64_t slot_count(struct string_table table)
{
	return table.slots ? table.mask + UINT64_C(1) : 0;
}

static void note_lists(struct lua_graph *base, struct lua_reach *reach)
{
	struct lj_graph *graph = CONTAINER_OF(base, struct lj_graph, graph);
	struct lj_heap heap = graph->heap;
	struct string_table strings = read_strings(graph);
	size_t count = lua_reach_allow(reach, slot_count(strings));
	addr_t ref_size = lj_offset(heap, LJ_REF_SIZE), first;

	lua_reach_note_listed(reach, lj_read_ref(heap, list_field(heap, graph->g, LIST_ALL)));
	lua_reach_note_listed(reach,
			      lj_read_ref(heap, list_field(heap, graph->g, LIST_TO_FINALIZE)));
	for (size_t i = 0; i < count; i++) {
		if (!mem_uint(heap.memory, strings.slots + i * ref_size, ref_size, &first))
			return;
		lua_reach_note_listed(reach, first & ~(addr_t)STRING_CHAIN_FLAG);
	}
}

/* The metatables of the basic types are among these. */
static void add_own_roots(struct lj_graph *graph)
{
	struct lj_heap heap = graph->heap;
	addr_t first = graph->g + lj_offset(heap, LJ_G_CUR_L), owner;

	for (size_t i = 0; layout_has(heap.layout, LJ_G_CUR_L) && i < ROOTS_SEARCHED; i++) {
		addr_t address = lj_read_ref(heap, first + i * lj_offset(heap, LJ_REF_SIZE));
		struct lua_object object = lua_graph_object_at(&graph->graph, address);

		if (i < C_TYPES_SEARCHED) {
			if (mem_u64(heap.memory, address + C_TYPES_OWNER, &owner) &&
			    owner == graph->g)
				graph->c_types = address;
		} else if (object.kind == LUA_KIND_TABLE || object.kind == LUA_KIND_USERDATA) {
			lua_graph_add_root(&graph->graph, LUA_ROOT_VM, object);
		}
	}
}

static void add_traces(struct lj_graph *graph)
{
	uint32_t slots = lj_trace_slots(graph->heap, graph->g);

	for (uint32_t number = 1; number < slots; number++) {
		addr_t trace = lj_trace_by_number(graph->heap, graph->g, number);

		/* The one that is being recorded lies within the global state. */
		if (trace - graph->g > lj_offset(graph->heap, LJ_G_DISPATCH))
			lua_graph_add_root(&graph->graph, LUA_ROOT_CODE,
					   (struct lua_object){ trace, LUA_KIND_CODE });
	}
	lua_graph_add_overhead(&graph->graph, "trace table",
			       slots * lj_offset(graph->heap, LJ_REF_SIZE));
}

/* It is known by its shape, in which old builds have references for pointers. */
static uint64_t scratch_buffer_size(const struct lj_graph *graph, size_t pointer_size)
{
	struct lj_heap heap = graph->heap;
	struct lj_thread thread;

	for (addr_t at = graph->g; at < graph->g + FIELDS_SEARCHED; at += pointer_size) {
		struct lj_buffer buffer;
		bool is_read =
			mem_uint(heap.memory, at, pointer_size, &buffer.position) &&
			mem_uint(heap.memory, at + pointer_size, pointer_size, &buffer.end) &&
			mem_uint(heap.memory, at + 2 * pointer_size, pointer_size, &buffer.start);

		if (is_read && buffer.start && buffer.start <= buffer.position &&
		    buffer.position <= buffer.end && buffer.start < buffer.end &&
		    powerof2(buffer.end - buffer.start) &&
		    lj_read_thread(heap, lj_read_ref(heap, at + 3 * pointer_size), &thread))
			return buffer.end - buffer.start;
	}
	return 0;
}

static void add_overheads(struct lj_graph *graph)
{
	addr_t ref_size = lj_offset(graph->heap, LJ_REF_SIZE);

	lua_graph_add_overhead(&graph->graph, "state", lj_offset(graph->heap, LJ_G_DISPATCH));
	lua_graph_add_overhead(&graph->graph, "string table",
			       slot_count(read_strings(graph)) * ref_size);
	lua_graph_add_overhead(&graph->graph, "C types",
			       lj_c_types_size(graph->heap, graph->c_types));
	lua_graph_add_overhead(
		&graph->graph, "scratch buffer",
		MAX(scratch_buffer_size(graph, WORD), scratch_buffer_size(graph, ref_size)));
}

void luajit_take_census(struct vm *vm, struct census *census)
{
	struct luajit *lj = luajit_of(vm);

	size_t cursor = 0;
	for (addr_t g; (g = lj_next_state(lj, &cursor));) {
		struct lj_graph graph;

		lj_graph_init(&graph, lj, g);
		graph.graph.note_lists = note_lists;
		add_own_roots(&graph);
		add_traces(&graph);
		add_overheads(&graph);
		lua_take_census(&graph.graph, vm->space, total_of(graph.heap, g), census);
		lua_graph_deinit(&graph.graph);
	}
}
