/* tasks.c - finding LuaJIT's global states, and their suspended coroutines. */
#include "remote/heap_scan.h"
#include "remote/luajit/graph.h"

struct state_scan {
	struct heap_scan scan;
	struct luajit *lj;
};

/* A main thread stands just before the global state that it points at. */
static void look_for_states(struct heap_scan *scan, addr_t address, const uint8_t *bytes,
			    size_t size)
{
	struct luajit *lj = CONTAINER_OF(scan, struct state_scan, scan)->lj;
	struct lj_heap heap = lj_heap_in(lj, lj->vm.space->memory);
	addr_t type = lj_offset(heap, LJ_OBJECT_TYPE);

	for (size_t at = 0; at < size; at += LUA_OBJECT_ALIGNMENT) {
		if (bytes[at + type] != LJ_THREAD)
			continue;

		addr_t thread = address + at;
		addr_t g = lj_header_ref(heap, bytes + at, LJ_L_GLREF);
		if (g - thread > LJ_THREAD_SIZE_MAX || !lj_is_global_state(lj, heap.memory, g))
			continue;
		lj_universe_of(lj, heap.memory, g);
		if (!lj->ready)
			lj->unproven = thread;
	}
}

void luajit_find_states(struct vm *vm, struct task_listing *listing)
{
	struct state_scan states = { { look_for_states }, luajit_of(vm) };

	heap_scan_run(vm->space, &states.scan, listing);
}

static void visit(struct vm *vm, struct task_listing *listing, addr_t address)
{
	struct lj_heap now = lj_heap_in(luajit_of(vm), vm->space->memory);
	struct lj_thread thread;

	if (!table_find(&listing->covered, &address) && lj_read_thread(now, address, &thread) &&
	    thread.is_suspended)
		listing->visit(listing, &(struct vm_task){ TASK_SUSPENDED, address, .vm = vm });
}

static void go_through_states(struct luajit *lj, struct task_listing *listing, bool is_search)
{
	size_t cursor = 0;

	for (addr_t g; (g = lj_next_state(lj, &cursor));) {
		struct lj_graph graph;

		lj_graph_init(&graph, lj, g);
		if (is_search)
			lua_coroutines_search(&lj->coroutines, &graph.graph, listing);
		else
			lua_coroutines_list(&lj->coroutines, &graph.graph, listing, visit, &lj->vm);
		lua_graph_deinit(&graph.graph);
	}
}

void luajit_list_tasks(struct vm *vm, struct task_listing *listing)
{
	struct luajit *lj = luajit_of(vm);

	if (!lj->ready || listing->scope == TASKS_PARKED)
		return;
	if (lua_coroutines_begin(&lj->coroutines, listing))
		go_through_states(lj, listing, true);
	go_through_states(lj, listing, false);
}

enum walk_status lj_walk_suspended(struct luajit *lj, struct walk *walk, const addr_t *threads,
				   size_t count)
{
	struct lj_heap heap = lj_heap_in(lj, walk->in.memory);

	lj_begin_walk(lj, walk);
	for (size_t i = 0; i < count; i++) {
		struct lj_entry entry = { .anchor = ANCHOR_ROOT };
		bool is_thread = lj_read_thread(heap, threads[i], &entry.thread);

		if (!is_thread || !entry.thread.is_suspended) {
			lj->entries.count = 0;
			return WALK_OK;
		}
		*VEC_PUSH(lj->entries) = entry;
	}
	return luajit_walk(&lj->vm, walk);
}

enum walk_status luajit_walk_task(struct vm *vm, struct walk *walk)
{
	return lj_walk_suspended(luajit_of(vm), walk, &walk->in.task->address, 1);
}
