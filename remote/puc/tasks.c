/* tasks.c - finding PUC Lua's global states, and their suspended coroutines. */
#include <string.h>
#include <sys/param.h>

#include "remote/heap_scan.h"
#include "remote/puc/graph.h"
#include "remote/puc/shapes.h"

enum {
	STATE_SIZE_MAX = 4096,
	STACK_SIZE_MAX = 64 << 20,
	STRINGS_IN_USE = 8, /* an offset in the table of strings */
};

/* Closing a state empties its table of strings. */
bool puc_global_is_open(struct puc_heap heap, addr_t global)
{
	addr_t registry_tag = global + (addr_t)heap.layout->value[LUA_G_REGISTRY_TAG];
	struct puc_value registry = puc_read_value(heap, registry_tag - PUC_TAG);
	uint32_t strings;

	return mem_u32(heap.memory, global + puc_shape(heap)->global.strings + STRINGS_IN_USE,
		       &strings) &&
	       strings && puc_value_is(registry, PUC_TABLE);
}

static bool is_open(struct puc_heap heap, addr_t main_thread)
{
	if (!puc_registry(heap, main_thread) ||
	    !puc_global_is_open(heap, puc_pointer(heap, main_thread, LUA_L_G)))
		return false;

	/* A value that holds a thread starts as a thread does. */
	addr_t stack = puc_stack_start(heap, main_thread);
	return stack && puc_word(heap, main_thread + PUC_THREAD_TOP) - stack < STACK_SIZE_MAX;
}

struct state_scan {
	struct heap_scan scan;
	struct puc *puc;
};

/* A main thread and its global state are one allocation.  5.5 has the thread inside the state. */
static addr_t distance(struct puc_heap heap, addr_t thread, addr_t global)
{
	return puc_minor(heap) >= 5 ? thread - global : global - thread;
}

/* A coroutine may lie near its global state too, but not as near. */
static void add_main_thread(struct puc *puc, struct puc_heap heap, addr_t global, addr_t thread)
{
	addr_t *known = cache_get_or_put(&puc->globals, global);

	if (!*known || distance(heap, thread, global) < distance(heap, *known, global))
		*known = thread;
}

static void look_for_states(struct heap_scan *scan, addr_t address, const uint8_t *bytes,
			    size_t size)
{
	struct puc *puc = CONTAINER_OF(scan, struct state_scan, scan)->puc;
	struct puc_heap heap = puc_heap_in(puc, puc->vm.space->memory);
	size_t global_offset = MIN((size_t)heap.layout->value[LUA_L_G], HEAP_SCAN_OVERLAP - WORD);

	for (size_t at = 0; at < size && !cache_is_full(&puc->globals); at += WORD) {
		addr_t global;

		if (bytes[at + PUC_TAG] != PUC_THREAD)
			continue;
		memcpy(&global, bytes + at + global_offset, sizeof global);
		if (distance(heap, address + at, global) < STATE_SIZE_MAX &&
		    is_open(heap, address + at))
			add_main_thread(puc, heap, global, address + at);
	}
}

void puc_find_states(struct vm *vm, struct task_listing *listing)
{
	struct state_scan states = { { look_for_states }, puc_of(vm) };

	/* The counters are read from these while the scan pauses. */
	if (cache_is_full(&states.puc->globals))
		cache_clear(&states.puc->globals);
	heap_scan_run(vm->space, &states.scan, listing);
	listing->is_cut |= cache_is_full(&states.puc->globals);
}

bool puc_next_graph(struct puc *puc, size_t *cursor, struct puc_graph *graph)
{
	struct puc_heap heap = puc_heap_in(puc, puc->vm.space->memory);

	while (*cursor < puc->globals.entries.count) {
		addr_t main_thread = *(addr_t *)cache_get(&puc->globals,
							  cache_key_at(&puc->globals, (*cursor)++));

		if (!is_open(heap, main_thread))
			continue;
		if (!layout_has(heap.layout, LUA_TABLE_NODES))
			puc_probe_tables(puc, puc_registry(heap, main_thread));
		if (layout_has(heap.layout, LUA_TABLE_NODES)) {
			puc_graph_init(graph, puc, main_thread);
			return true;
		}
	}
	return false;
}

static void visit(struct vm *vm, struct task_listing *listing, addr_t state)
{
	struct puc *puc = puc_of(vm);
	struct err err;

	if (!puc_is_suspended(puc_heap_in(puc, puc->vm.space->memory), state))
		return;
	/* In a host that waits, no walk has yet shown the layout to be right. */
	if (!puc->validated) {
		puc_examine(puc, puc->vm.space->memory, state);
		puc_prepare(&puc->vm, &err);
	}
	listing->visit(listing, &(struct vm_task){ TASK_SUSPENDED, state, .vm = vm });
}

static void go_through_states(struct puc *puc, struct task_listing *listing, bool is_search)
{
	struct puc_graph graph;

	for (size_t cursor = 0; puc_next_graph(puc, &cursor, &graph);) {
		if (is_search)
			lua_coroutines_search(&puc->coroutines, &graph.graph, listing);
		else
			lua_coroutines_list(&puc->coroutines, &graph.graph, listing, visit,
					    &puc->vm);
		lua_graph_deinit(&graph.graph);
	}
}

void puc_list_tasks(struct vm *vm, struct task_listing *listing)
{
	struct puc *puc = puc_of(vm);

	if (listing->scope == TASKS_PARKED)
		return;
	if (lua_coroutines_begin(&puc->coroutines, listing))
		go_through_states(puc, listing, true);
	go_through_states(puc, listing, false);
}

enum walk_status puc_walk_task(struct vm *vm, struct walk *walk)
{
	struct puc *puc = puc_of(vm);
	struct puc_heap heap = puc_heap_in(puc, walk->in.memory);
	addr_t state = walk->in.task->address;
	enum walk_status status = WALK_OK;
	struct puc_call call;

	puc->cursors.count = 0;
	if (!puc->validated || !puc_is_suspended(heap, state))
		return WALK_OK;
	*VEC_PUSH(puc->cursors) = (struct puc_cursor){ .state = state };
	walk_add_run(walk, vm, ANCHOR_ROOT, VM_NATIVE);
	for (addr_t at = puc_first_call(heap, state); at && status == WALK_OK; at = call.caller) {
		if (!puc_read_call(heap, state, at, &call))
			status = WALK_BAD_FRAME;
		else if (!walk_add_frame(walk, call.frame))
			status = WALK_TOO_DEEP;
	}
	lua_codes_pin(&puc->codes, walk);
	return status;
}
