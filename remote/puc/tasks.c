/* tasks.c - finding PUC Lua's global states, and their suspended coroutines. */
#include <string.h>
#include <sys/param.h>

#include "remote/lua/reach.h"
#include "remote/puc/vm.h"
#include "remote/target/block_cache.h"
#include "remote/target/heap_scan.h"

enum {
	WORD = sizeof(addr_t),
	STATE_SIZE_MAX = 4096,
	STACK_SIZE_MAX = 64 << 20,
	STATES_MAX = 4096,
	THREAD_TOP = 16,            /* offset */
	CLOSURE_ENVIRONMENT = 24,   /* in 5.1 */
	CLOSURE_UPVALUE_COUNT = 10, /* from 5.2 */
	STRINGS_IN_USE = 8,         /* in the global state of 5.1 */
};

/* Where userdata keeps what it holds, by Lua's minor version.  0 if it has no such thing. */
static const struct {
	uint8_t metatable, environment, value_tag, value, value_count, values;
} userdata_shapes[] = {
	[1] = { 16, .environment = 24 },
	[2] = { 16, .environment = 24 },
	[3] = { 16, .value_tag = 10, .value = 32 },
	[4] = { 24, .value_count = 10, .values = 40 },
	[5] = { 24, .value_count = 10, .values = 40 },
};

static addr_t read_word(struct puc_heap heap, addr_t address)
{
	addr_t word;

	return mem_u64(heap.memory, address, &word) ? word : 0;
}

/* From 5.2, closing a state ends the calls of all its coroutines.  In 5.1 they may all look as they
 * did, but the table of strings is empty. */
static bool is_open(struct puc_heap heap, addr_t main_thread)
{
	addr_t global = puc_pointer(heap, main_thread, LUA_L_G);
	uint32_t strings = 1;

	if (puc_minor(heap) == 1 && !mem_u32(heap.memory, global + STRINGS_IN_USE, &strings))
		return false;
	if (!strings || !puc_registry(heap, main_thread))
		return false;

	/* A value that holds a thread starts as a thread does. */
	addr_t stack = puc_stack_start(heap, main_thread);
	return stack && read_word(heap, main_thread + THREAD_TOP) - stack < STACK_SIZE_MAX;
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

static void look_for_states(struct heap_scan *scan, addr_t address, const uint8_t *bytes,
			    size_t size)
{
	struct puc *puc = CONTAINER_OF(scan, struct state_scan, scan)->puc;
	struct puc_heap heap = puc_heap_in(puc, puc->vm.space->memory);
	size_t global_offset = MIN((size_t)heap.layout->value[LUA_L_G], HEAP_SCAN_OVERLAP - WORD);

	for (size_t at = 0; at < size && puc->main_threads.count < STATES_MAX; at += WORD) {
		addr_t global;

		if (bytes[at + PUC_TAG] != PUC_THREAD)
			continue;
		memcpy(&global, bytes + at + global_offset, sizeof global);
		if (distance(heap, address + at, global) < STATE_SIZE_MAX &&
		    is_open(heap, address + at))
			*VEC_PUSH(puc->main_threads) = address + at;
	}
}

void puc_find_states(struct vm *vm, struct task_listing *listing)
{
	struct state_scan states = { { look_for_states }, puc_of(vm) };

	states.puc->main_threads.count = 0;

	bool is_whole = heap_scan_run(vm->space, &states.scan);
	listing->is_cut |= !is_whole || states.puc->main_threads.count == STATES_MAX;
}

struct search {
	struct lua_reach reach;
	struct puc_heap heap;
	struct puc *puc;
	struct task_listing *listing;
};

static void add_table(struct search *search, addr_t table)
{
	lua_reach_add(&search->reach, (struct lua_object){ table, PUC_TABLE });
}

static void add_value(struct search *search, struct puc_value value)
{
	bool is_closure = puc_value_is(value, PUC_FUNCTION) && !puc_is_light_function(value);

	if (is_closure || puc_value_is(value, PUC_TABLE) || puc_value_is(value, PUC_THREAD) ||
	    puc_value_is(value, PUC_USERDATA))
		lua_reach_add(&search->reach, (struct lua_object){ value.payload, value.tag });
}

static void add_values(struct search *search, addr_t first, size_t count)
{
	size_t allowed = lua_reach_allow(&search->reach, count);
	struct puc_value value;

	for (size_t i = 0; i < allowed; i++) {
		if (!mem_read(search->heap.memory, first + i * PUC_SLOT, &value, PUC_TAG + 1))
			return;
		add_value(search, value);
	}
}

static void open_table(struct search *search, struct puc_value object)
{
	struct puc_value key, value;
	struct puc_table table;

	if (!puc_read_table(search->heap, object.payload, &table))
		return;
	add_table(search, table.metatable);

	size_t items = lua_reach_allow(&search->reach, table.array_count);
	for (size_t i = 0; i < items && puc_read_item(search->heap, &table, i, &value); i++)
		add_value(search, value);

	size_t nodes = lua_reach_allow(&search->reach, table.node_count);
	for (size_t i = 0; i < nodes && puc_read_node(search->heap, &table, i, &key, &value); i++) {
		/* The key of an empty node may have been freed. */
		if (puc_value_is(value, PUC_NIL))
			continue;
		add_value(search, value);
		add_value(search, key);
	}
}

static void open_function(struct search *search, struct puc_value object)
{
	struct puc_heap heap = search->heap;
	addr_t upvalues = object.payload + heap.layout->value[LUA_CLOSURE_CODE] + WORD;
	addr_t count_at = puc_minor(heap) == 1 ? PUC_CLOSURE_UPVALUE_COUNT : CLOSURE_UPVALUE_COUNT;
	struct puc_function function;
	uint8_t count;

	if (!puc_read_function(heap, object, &function) ||
	    !mem_u8(heap.memory, object.payload + count_at, &count))
		return;
	if (puc_minor(heap) == 1)
		add_table(search, read_word(heap, object.payload + CLOSURE_ENVIRONMENT));
	if (!function.is_lua) {
		add_values(search, upvalues, count);
		return;
	}
	for (size_t i = 0; i < count; i++) {
		addr_t upvalue = read_word(heap, upvalues + i * WORD);

		add_values(search, puc_pointer(heap, upvalue, LUA_UPVALUE_VALUE), 1);
	}
}

static void open_userdata(struct search *search, struct puc_value object)
{
	struct puc_heap heap = search->heap;
	const __auto_type shape = userdata_shapes[puc_minor(heap)];
	addr_t address = object.payload;
	struct puc_value value = { read_word(heap, address + shape.value), PUC_NIL };
	uint16_t count;

	add_table(search, read_word(heap, address + shape.metatable));
	if (shape.environment)
		add_table(search, read_word(heap, address + shape.environment));
	if (shape.value && mem_u8(heap.memory, address + shape.value_tag, &value.tag))
		add_value(search, value);
	if (shape.values && mem_u16(heap.memory, address + shape.value_count, &count))
		add_values(search, address + shape.values, count);
}

static void visit(struct search *search, addr_t state)
{
	struct puc *puc = search->puc;
	struct err err;

	/* In a host that waits, no walk has yet shown the layout to be right. */
	if (!puc->validated) {
		puc_examine(puc, puc->vm.space->memory, state);
		puc_prepare(&puc->vm, &err);
	}
	search->listing->visit(search->listing,
			       &(struct vm_task){ TASK_SUSPENDED, state, .vm = &puc->vm });
}

static void open_thread(struct search *search, struct puc_value object)
{
	struct puc_heap heap = search->heap;
	addr_t state = object.payload;

	if (!puc_is_object(heap, state, PUC_THREAD))
		return;

	bool waits = puc_is_suspended(heap, state);
	if (waits)
		visit(search, state);

	/* From 5.4, a Lua function that is running keeps values above the state's own top. */
	addr_t call = puc_first_call(heap, state);
	addr_t call_top = call && !waits && puc_minor(heap) >= 4
				  ? puc_pointer(heap, call + WORD, LUA_CI_FUNC)
				  : 0;
	addr_t top = MAX(read_word(heap, state + THREAD_TOP), call_top);
	addr_t stack = puc_stack_start(heap, state);
	if (stack && top > stack)
		add_values(search, stack, (top - stack) / PUC_SLOT);
}

static void open_object(struct lua_reach *reach, struct lua_object object)
{
	static void (*const openers[])(struct search *, struct puc_value) = {
		[PUC_TABLE] = open_table,
		[PUC_FUNCTION] = open_function,
		[PUC_USERDATA] = open_userdata,
		[PUC_THREAD] = open_thread,
	};
	struct puc_value value = { object.address, (uint8_t)object.type };

	openers[value.tag & PUC_TYPE_MASK](CONTAINER_OF(reach, struct search, reach), value);
}

static void add_state(struct search *search, addr_t main_thread)
{
	addr_t registry = puc_registry(search->heap, main_thread);

	if (!layout_has(search->heap.layout, LUA_TABLE_NODES))
		puc_probe_tables(search->puc, registry);
	if (!layout_has(search->heap.layout, LUA_TABLE_NODES))
		return;
	lua_reach_add(&search->reach, (struct lua_object){ main_thread, PUC_THREAD });
	add_table(search, registry);
}

void puc_list_tasks(struct vm *vm, struct task_listing *listing)
{
	struct puc *puc = puc_of(vm);

	if (listing->scope == TASKS_PARKED)
		return;

	AUTO(block_cache_destroy)
	struct block_cache *blocks = block_cache_create(vm->space->memory);
	struct search search = { .heap = puc_heap_in(puc, block_cache_memory(blocks)),
				 .puc = puc,
				 .listing = listing };
	/* One search serves all, since a coroutine near its global state passes for a main one. */
	lua_reach_init(&search.reach, open_object);
	for (size_t i = 0; i < puc->main_threads.count; i++)
		if (is_open(search.heap, puc->main_threads.items[i]))
			add_state(&search, puc->main_threads.items[i]);

	bool is_whole = lua_reach_finish(&search.reach);
	listing->is_cut |= !is_whole;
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
