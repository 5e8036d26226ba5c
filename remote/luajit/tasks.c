/* tasks.c - finding LuaJIT's global states, and their suspended coroutines. */
#include "remote/lua/reach.h"
#include "remote/luajit/vm.h"
#include "remote/target/block_cache.h"
#include "remote/target/heap_scan.h"

enum {
	OBJECT_ALIGNMENT = 8,
};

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

	for (size_t at = 0; at < size; at += OBJECT_ALIGNMENT) {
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
	bool is_whole = heap_scan_run(vm->space, &states.scan);

	listing->is_cut |= !is_whole;
}

struct search {
	struct lua_reach reach;
	struct lj_heap heap;
	struct vm *vm;
	struct task_listing *listing;
};

static void add_table(struct search *search, addr_t table)
{
	lua_reach_add(&search->reach, (struct lua_object){ table, LJ_TABLE });
}

static void add_value(struct search *search, uint64_t value)
{
	uint32_t type = lj_value_type(search->heap, value);

	if (type == LJ_TABLE || type == LJ_FUNCTION || type == LJ_THREAD || type == LJ_USERDATA)
		lua_reach_add(&search->reach,
			      (struct lua_object){ lj_value_pointer(search->heap, value), type });
}

static void add_values(struct search *search, addr_t first, size_t count)
{
	size_t allowed = lua_reach_allow(&search->reach, count);
	uint64_t value;

	for (size_t i = 0; i < allowed; i++) {
		if (!mem_u64(search->heap.memory, first + i * LJ_SLOT, &value))
			return;
		add_value(search, value);
	}
}

static void open_table(struct search *search, addr_t address)
{
	struct lj_table table;
	struct lj_node node;

	if (!lj_read_table(search->heap, address, &table))
		return;
	add_table(search, table.metatable);
	add_values(search, table.array, table.array_size);

	size_t allowed = lua_reach_allow(&search->reach, table.node_count);
	for (size_t i = 0; i < allowed; i++) {
		if (!mem_read(search->heap.memory, table.nodes + i * sizeof node, &node,
			      sizeof node))
			return;
		/* The key of an empty node may have been freed. */
		if (lj_value_type(search->heap, node.value) == LJ_NIL)
			continue;
		add_value(search, node.value);
		add_value(search, node.key);
	}
}

/* Functions and userdata keep their environment where a table keeps its array. */
static void add_environment(struct search *search, addr_t object)
{
	add_table(search,
		  lj_read_ref(search->heap, object + lj_offset(search->heap, LJ_TABLE_ARRAY)));
}

static void open_function(struct search *search, addr_t address)
{
	struct lj_heap heap = search->heap;
	struct lj_function function;
	uint64_t value;

	if (!lj_read_function(heap, address, &function))
		return;
	add_environment(search, address);
	if (!function.proto) {
		add_values(search, lj_c_upvalue_slot(heap, address, 0), function.upvalue_count);
		return;
	}
	for (unsigned i = 0; i < function.upvalue_count; i++)
		if (lj_read_upvalue(heap, address, i, &value))
			add_value(search, value);
}

static void open_userdata(struct search *search, addr_t address)
{
	struct lj_heap heap = search->heap;

	add_environment(search, address);
	add_table(search, lj_read_ref(heap, address + lj_offset(heap, LJ_TABLE_METATABLE)));
}

/* The collector clears the unused part of a stack before it frees anything, so all of it is safe
 * to follow.  Of a thread that is running, we cannot tell which part is in use. */
static void open_thread(struct search *search, addr_t address)
{
	struct task_listing *listing = search->listing;
	struct lj_thread thread;

	if (!lj_read_thread(search->heap, address, &thread))
		return;
	if (thread.is_suspended && !table_find(&listing->covered, &address))
		listing->visit(listing,
			       &(struct vm_task){ TASK_SUSPENDED, address, .vm = search->vm });

	addr_t end = thread.cframe ? thread.stack_limit : thread.top;
	add_table(search, thread.globals);
	if (end > thread.stack)
		add_values(search, thread.stack, (end - thread.stack) / LJ_SLOT);
}

static void open_object(struct lua_reach *reach, struct lua_object object)
{
	static void (*const openers[])(struct search *, addr_t) = {
		[LJ_THREAD] = open_thread,
		[LJ_FUNCTION] = open_function,
		[LJ_TABLE] = open_table,
		[LJ_USERDATA] = open_userdata,
	};

	openers[object.type](CONTAINER_OF(reach, struct search, reach), object.address);
}

static void search_state(struct search *search, addr_t g)
{
	addr_t main_thread = g + lj_offset(search->heap, LJ_G_MAIN_THREAD);

	lua_reach_init(&search->reach, open_object);
	lua_reach_add(&search->reach, (struct lua_object){ main_thread, LJ_THREAD });
	add_table(search, lj_find_registry(search->heap, g));

	bool is_whole = lua_reach_finish(&search->reach);
	search->listing->is_cut |= !is_whole;
}

void luajit_list_tasks(struct vm *vm, struct task_listing *listing)
{
	struct luajit *lj = luajit_of(vm);

	if (!lj->ready || listing->scope == TASKS_PARKED)
		return;

	AUTO(block_cache_destroy)
	struct block_cache *blocks = block_cache_create(vm->space->memory);
	struct search search = { .heap = lj_heap_in(lj, block_cache_memory(blocks)),
				 .vm = vm,
				 .listing = listing };
	for (size_t i = 0; i < lj->universes.entries.count; i++) {
		addr_t g = cache_key_at(&lj->universes, i);

		if (lj_is_global_state(lj, search.heap.memory, g))
			search_state(&search, g);
	}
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
