/* nginx_coroutines.c - the Lua module's coroutines: whose request each is, and which of them wait.
 *
 * The Lua module runs each handler in a coroutine, which it anchors in a table of the registry.
 * The coroutine names its request: in a word that OpenResty's LuaJIT has for that, or else in a
 * global of its own. */
#include <sys/param.h>

#include "base/block_cache.h"
#include "remote/hosts/nginx.h"
#include "remote/luajit/vm.h"

/* Light userdata keeps at least these bits of an address. */
#define LIGHT_ADDRESS_MASK ((UINT64_C(1) << 39) - 1)

enum {
	CONTEXTS_BEFORE_CONFIGURATION = 3 * WORD,
	REGISTRY_NODES_MAX = 1 << 16,
	ANCHORS_MAX = 1 << 22,

	NESTING_MAX = 32,
	COROUTINES_MAX = 4096, /* of one request */
	NO_REFERENCE = -2,
	STATUS_SHIFT = 1,
	STATUS_MASK = 7,
	STATUS_RUNNING = 0,
	STATUS_RESUMING = 2,
};

/* The start of the Lua module's record for one request. */
struct lua_context {
	addr_t vm, request, resume, current, coroutines;
};

/* The start of a list of nginx's, whose first part is inside it. */
struct list {
	addr_t last;
	struct list_part {
		addr_t items;
		uint64_t count;
		addr_t next;
	} part;
	uint64_t item_size;
};

/* The start of the Lua module's record for one coroutine. */
struct coroutine {
	addr_t data, thread, parent;
};

static struct lj_heap heap_in(const struct nginx *nginx, struct memory *memory)
{
	return lj_heap_in(luajit_of(nginx->host.vm), memory);
}

/* The upper bits of light userdata may be a number in a table of LuaJIT's.  An address that lacks
 * them is completed from one that lies in the same heap. */
static addr_t request_in_global(const struct nginx *nginx, struct lj_heap heap,
				const struct lj_thread *thread)
{
	uint64_t value = lj_find_field(heap, thread->globals, NGINX_REQUEST_GLOBAL);
	addr_t heap_start = mem_pointer(nginx->host.vm->space->memory, nginx->cached_time);

	return value ? (heap_start & ~LIGHT_ADDRESS_MASK) | (value & LIGHT_ADDRESS_MASK) : 0;
}

addr_t nginx_request_of(const struct nginx *nginx, struct memory *memory,
			const struct lj_thread *thread)
{
	if (nginx->uses_global)
		return request_in_global(nginx, heap_in(nginx, memory), thread);
	return mem_pointer(memory, thread->address + nginx_field(nginx, THREAD_REQUEST));
}

/* Its record ends in its reference and its flags, in a build with assertions before padding. */
static bool is_being_run(struct memory *memory, addr_t end)
{
	int32_t words[3];

	if (!mem_read(memory, end - sizeof words, words, sizeof words))
		return false;

	bool is_padded = words[1] != NO_REFERENCE;
	uint32_t status = (uint32_t)words[is_padded ? 1 : 2] >> STATUS_SHIFT & STATUS_MASK;
	return (!is_padded || words[0] == NO_REFERENCE) &&
	       (status == STATUS_RUNNING || status == STATUS_RESUMING);
}

/* The next record of a list, which `part` starts as the first part of; 0 at its end. */
static addr_t next_coroutine(struct memory *memory, const struct list *list, struct list_part *part,
			     struct coroutine *coroutine)
{
	if (!part->count && (!part->next || !mem_read(memory, part->next, part, sizeof *part)))
		return 0;

	addr_t record = part->items;
	if (!part->count || !mem_read(memory, record, coroutine, sizeof *coroutine))
		return 0;
	part->items += list->item_size;
	part->count--;
	return record;
}

/* Coroutines that Lua code resumes are run by the module, so their parents are suspended too. */
static addr_t find_child(struct memory *memory, const struct list *list, addr_t parent)
{
	struct list_part part = list->part;
	struct coroutine child, above;

	for (size_t left = COROUTINES_MAX; left && next_coroutine(memory, list, &part, &child);
	     left--)
		if (child.parent && is_being_run(memory, part.items) &&
		    mem_read(memory, child.parent, &above, sizeof above) && above.thread == parent)
			return child.thread;
	return 0;
}

/* Returns its address, or 0. */
static addr_t read_context(const struct nginx *nginx, struct memory *memory, addr_t request,
			   struct lua_context *context)
{
	addr_t contexts = mem_pointer(memory, request + nginx_field(nginx, REQUEST_CONFIGURATION) -
						      CONTEXTS_BEFORE_CONFIGURATION);
	addr_t own = nginx_module_entry(memory, contexts, nginx->lua_module);

	return mem_read(memory, own, context, sizeof *context) && context->request == request ? own
											      : 0;
}

addr_t nginx_lua_record(const struct nginx *nginx, struct memory *memory, addr_t request)
{
	struct lua_context context;

	return read_context(nginx, memory, request, &context);
}

addr_t nginx_running_coroutine(const struct nginx *nginx, struct memory *memory, addr_t request)
{
	struct lua_context context;

	return read_context(nginx, memory, request, &context) ? context.current : 0;
}

static bool read_coroutines(const struct nginx *nginx, const struct walk *walk, addr_t request,
			    struct list *list)
{
	struct lua_context context;

	return read_context(nginx, walk->in.memory, request, &context) && context.coroutines &&
	       mem_read(walk->in.memory, context.coroutines, list, sizeof *list);
}

/* That of the handler's own thread is inside the request's record, and the others are on a list. */
addr_t nginx_coroutine_record(const struct nginx *nginx, const struct walk *walk, addr_t request,
			      addr_t thread)
{
	struct memory *memory = walk->in.memory;
	addr_t record = nginx_lua_record(nginx, memory, request) + sizeof(struct lua_context);
	struct coroutine coroutine;
	struct list list;

	if (mem_read(memory, record, &coroutine, sizeof coroutine) && coroutine.thread == thread)
		return record;
	if (!read_coroutines(nginx, walk, request, &list))
		return 0;

	struct list_part part = list.part;
	for (size_t left = COROUTINES_MAX;
	     left && (record = next_coroutine(memory, &list, &part, &coroutine)); left--)
		if (coroutine.thread == thread)
			return record;
	return 0;
}

enum walk_status nginx_walk_task(struct host *host, struct walk *walk)
{
	struct nginx *nginx = nginx_of(host);
	addr_t threads[NESTING_MAX], *innermost = &threads[NESTING_MAX - 1];
	struct lj_thread root;
	struct list list;
	uint32_t signature;

	if (mem_u32(walk->in.memory, walk->in.task->address, &signature) &&
	    signature == NGINX_SIGNATURE) {
		nginx_walk_proxied(nginx, walk);
		return WALK_OK;
	}
	if (!lj_read_thread(heap_in(nginx, walk->in.memory), walk->in.task->address, &root) ||
	    !root.is_suspended)
		return WALK_OK;
	*innermost = root.address;

	bool has_children = read_coroutines(nginx, walk,
					    nginx_request_of(nginx, walk->in.memory, &root), &list);
	while (has_children && innermost > threads) {
		addr_t child = find_child(walk->in.memory, &list, *innermost);

		if (!child)
			break;
		innermost--;
		*innermost = child;
	}

	size_t count = (size_t)(threads + NESTING_MAX - innermost);
	for (size_t i = 0; nginx->listing->scope == TASKS_ALL && i < count; i++)
		table_intern(&nginx->listing->covered, &innermost[i]);
	return lj_walk_suspended(luajit_of(host->vm), walk, innermost, count);
}

static bool is_key(const struct lj_node *node, addr_t key)
{
	return key && !((node->key ^ key) & LIGHT_ADDRESS_MASK);
}

static bool find_anchors(const struct nginx *nginx, struct lj_heap heap, addr_t g,
			 struct lj_table *anchors)
{
	struct lj_table registry;
	struct lj_node node;

	if (!lj_read_table(heap, lj_find_registry(heap, g), &registry))
		return false;
	for (size_t i = 0; i < MIN(registry.node_count, REGISTRY_NODES_MAX); i++)
		if (mem_read(heap.memory, registry.nodes + i * sizeof node, &node, sizeof node) &&
		    (is_key(&node, nginx->anchors_key) ||
		     is_key(&node, nginx->stream_anchors_key)) &&
		    lj_value_type(heap, node.value) == LJ_TABLE)
			return lj_read_table(heap, lj_value_pointer(heap, node.value), anchors);
	return false;
}

static void visit_slots(struct nginx *nginx, struct lj_heap heap, addr_t first, size_t count,
			size_t stride)
{
	uint64_t value;

	/* A round takes some milliseconds.  In a copy of the table, the requests that began
	 * meanwhile would be missing, and with them the first waits of each. */
	struct memory *now = nginx->host.vm->space->memory;

	for (size_t i = 0; i < MIN(count, ANCHORS_MAX) && mem_u64(now, first + i * stride, &value);
	     i++) {
		struct vm_task task = { TASK_SUSPENDED, lj_value_pointer(heap, value),
					nginx->host.vm, &nginx->host };

		if (lj_value_type(heap, value) == LJ_THREAD)
			nginx->listing->visit(nginx->listing, &task);
	}
}

void nginx_list_tasks(struct host *host, struct task_listing *listing)
{
	struct nginx *nginx = nginx_of(host);
	const struct cache *states = &luajit_of(host->vm)->universes;
	AUTO(block_cache_destroy)
	struct block_cache *blocks = block_cache_create(host->vm->space->memory);
	struct lj_heap heap = heap_in(nginx, block_cache_memory(blocks));
	struct lj_table anchors;

	nginx->listing = listing;
	for (size_t i = 0; i < states->entries.count; i++) {
		if (!find_anchors(nginx, heap, cache_key_at(states, i), &anchors))
			continue;
		visit_slots(nginx, heap, anchors.array, anchors.array_size, LJ_SLOT);
		visit_slots(nginx, heap, anchors.nodes, anchors.node_count, sizeof(struct lj_node));
	}
	nginx_list_proxied(nginx, listing);
	nginx->listing = NULL;
}
