/* nginx.c - the request behind a Lua thread in nginx, and the list of those that wait.
 *
 * The Lua module runs each handler in a coroutine, which it anchors in a table of the registry.
 * The coroutine names its request: in a word that OpenResty's LuaJIT has for that, or else in a
 * global of its own. */
#include "remote/hosts/nginx.h"

#include <string.h>
#include <sys/param.h>

#include "base/block_cache.h"
#include "base/clock.h"
#include "remote/luajit/vm.h"
#include "remote/sample/stack.h"

#define REQUEST_GLOBAL "__ngx_req"

/* A reload may put another location at a cached address. */
#define LOCATIONS_LAST_NS NS_PER_SECOND

/* Light userdata keeps at least these bits of an address. */
#define LIGHT_ADDRESS_MASK ((UINT64_C(1) << 39) - 1)

static const char *const field_names[] = { "request.method",     "request.method_name",
					   "request.loc_conf",   "lua_State.exdata",
					   "request.main",       "request.upstream",
					   "connection.requests" };

static const struct rule rules[] = {
	{ "ngx_http_lua_ffi_req_get_method", RETURNS(LOAD(ARG(0), HOLE(REQUEST_METHOD))),
	  .first = true },
	/* It stores the text's length through its third argument. */
	{ "ngx_http_lua_ffi_req_get_method_name",
	  STORES(ARG(2), CONST(0), LOAD(ARG(0), HOLE(REQUEST_METHOD_TEXT))), .first = true },
	{ "ngx_http_update_location_config",
	  LOADS(ADD(LOAD(ARG(0), HOLE(REQUEST_CONFIGURATION)), ANY), CONST(0)), .first = true },
	{ "lua_getexdata", RETURNS(LOAD(ARG(0), HOLE(THREAD_REQUEST))), .first = true },
	{ "ngx_http_discard_request_body", COMPARES(LOAD(ARG(0), HOLE(REQUEST_MAIN)), ARG(0)),
	  .first = true },
	{ "ngx_http_upstream_create", STORES(ARG(0), HOLE(REQUEST_UPSTREAM), RESULT_OF(ANY, ANY)),
	  .first = true },
	{ "ngx_http_create_request",
	  STORES(ARG(0), HOLE(CONNECTION_REQUESTS),
		 PLUS(LOAD(ARG(0), HOLE(CONNECTION_REQUESTS)), CONST(1))),
	  .first = true },
};

enum {
	CONTEXTS_BEFORE_CONFIGURATION = 3 * WORD,
	METHOD_SIZE = 16,
	LOCATIONS_MAX = 4096,
	MODULES_MAX = 1024,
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

static enum extract_result attach(struct host *host, struct err *err)
{
	struct nginx *nginx = nginx_of(host);
	const struct module *lua =
		host_find_symbol(host, "ngx_http_lua_module", &nginx->lua_module);

	if (!lua || !host_find_symbol(host, "ngx_http_core_module", &nginx->core_module))
		return EXTRACT_ABSENT;
	if (!host_find_symbol(host, "ngx_http_lua_coroutines_key", &nginx->anchors_key)) {
		err_set(err, "cannot find its list of coroutines");
		return EXTRACT_FAILED;
	}
	/* The stream module has a Lua state of its own. */
	host->has_hidden_states =
		host_find_symbol(host, "ngx_stream_lua_coroutines_key", &nginx->stream_anchors_key);
	host_find_symbol(host, "ngx_current_msec", &nginx->current_ms);
	host_find_symbol(host, "ngx_cached_time", &nginx->cached_time);
	host_find_symbol(host, "ngx_cycle", &nginx->cycle);
	host_find_symbol(host, "ngx_http_upstream_module", &nginx->peers.upstream_module);
	nginx_find_loop(nginx);
	nginx_context_init(&nginx->context, host);
	nginx->shared_lock = host_find_function(host, "ngx_shmtx_lock");
	nginx->locations = CACHE_OF(
		struct { char name[LABEL_VALUE_SIZE]; }, LOCATIONS_MAX, NULL);
	nginx->uses_global = image_find_constant(lua->image, REQUEST_GLOBAL, sizeof REQUEST_GLOBAL);
	nginx->layout.names = field_names;
	if (!host_extract(host, rules, ARRAY_SIZE(rules), &nginx->layout,
			  nginx->uses_global ? NGINX_REQUIRED : NGINX_REQUIRED + 1, err))
		return EXTRACT_FAILED;
	if (nginx_middle_offset(nginx) + offsetof(struct request_middle, method_text) !=
	    host_field(&nginx->layout, REQUEST_METHOD_TEXT)) {
		err_set(err, "its requests have unknown fields before %s",
			field_names[REQUEST_METHOD_TEXT]);
		return EXTRACT_FAILED;
	}
	return EXTRACT_DONE;
}

static void detach(struct host *host)
{
	cache_clear(&nginx_of(host)->locations);
}

/* The upper bits of light userdata may be a number in a table of LuaJIT's.  An address that lacks
 * them is completed from one that lies in the same heap. */
static addr_t request_in_global(const struct nginx *nginx, struct lj_heap heap,
				const struct lj_thread *thread)
{
	uint64_t value = lj_find_field(heap, thread->globals, REQUEST_GLOBAL);
	addr_t heap_start = mem_pointer(nginx->host.vm->space->memory, nginx->cached_time);

	return value ? (heap_start & ~LIGHT_ADDRESS_MASK) | (value & LIGHT_ADDRESS_MASK) : 0;
}

static addr_t request_of(const struct nginx *nginx, struct memory *memory,
			 const struct lj_thread *thread)
{
	if (nginx->uses_global)
		return request_in_global(nginx, heap_in(nginx, memory), thread);
	return mem_pointer(memory, thread->address + host_field(&nginx->layout, THREAD_REQUEST));
}

/* A module's first word is its index in each request's arrays. */
static addr_t entry_for_module(struct memory *memory, struct memory *constants, addr_t array,
			       addr_t module)
{
	uint64_t index = mem_pointer(constants, module);

	return array && index < MODULES_MAX ? mem_pointer(memory, array + index * WORD) : 0;
}

/* A location's configuration never changes, so it need not be read during a hold. */
const char *nginx_location_name(struct nginx *nginx, struct later_memory later,
				addr_t configurations)
{
	int64_t now = clock_now();
	struct nginx_text text;

	if (now - nginx->locations_since > LOCATIONS_LAST_NS) {
		cache_clear(&nginx->locations);
		nginx->locations_since = now;
	}

	char *name = cache_get(&nginx->locations, configurations);
	if (name)
		return name;
	name = cache_put(&nginx->locations, configurations);

	addr_t own = entry_for_module(later.unchecked, later.unchecked, configurations,
				      nginx->core_module);
	bool is_read =
		mem_read(later.unchecked, own, &text, sizeof text) &&
		mem_read(later.unchecked, text.bytes, name, MIN(text.size, LABEL_VALUE_SIZE - 1));
	if (!is_read)
		name[0] = '\0';
	return name;
}

/* A thread keeps the address of its last request, which may be over.  nginx's own frames have that
 * of the request that they are working on. */
static bool is_on_stack(const struct walk *walk, addr_t request)
{
	for (size_t i = 0; i < walk->native.count; i++) {
		const struct regs *regs = &walk->native.items[i].regs;

		for (uint32_t left = regs->known & walk->in.space->cpu->callee_saved; left;
		     left &= left - 1)
			if (regs->value[__builtin_ctz(left)] == request)
				return true;
	}
	return false;
}

static void label_details(struct walk *walk, const struct request_middle *middle)
{
	struct request_options options = walk->in.requests;
	char method[METHOD_SIZE], path[REQUEST_PATH_MAX];
	size_t method_size = MIN(middle->method_text.size, sizeof method);
	size_t path_size = MIN(middle->uri.size, sizeof path);

	if ((options.paths || options.details) &&
	    mem_read(walk->in.memory, middle->method_text.bytes, method, method_size))
		request_set_method(&walk->labels, method, method_size);
	if (options.paths && mem_read(walk->in.memory, middle->uri.bytes, path, path_size))
		request_set_path(&walk->labels, path, path_size);
}

static void label_lock_wait(const struct nginx *nginx, struct walk *walk)
{
	for (size_t i = 0; walk->in.asleep && i < walk->native.count; i++)
		if (range_contains(nginx->shared_lock,
				   native_frame_address(&walk->native.items[i])))
			labels_set(&walk->labels, LABEL_WAIT, WAIT_LOCK);
}

void nginx_label_request(struct nginx *nginx, struct walk *walk, addr_t request)
{
	struct memory *memory = walk->in.memory;
	struct request_middle middle;
	uint32_t signature;

	mem_prefetch(memory, (struct addr_range){ request, request + nginx_middle_offset(nginx) +
								   sizeof middle });
	if (!mem_u32(memory, request, &signature) || signature != NGINX_SIGNATURE ||
	    !mem_read(memory, request + nginx_middle_offset(nginx), &middle, sizeof middle))
		return;

	nginx_label_state(nginx, walk, request, !middle.method_text.size);

	/* A timer has a request only in name. */
	if (!middle.method_text.size) {
		if (walk->in.task)
			labels_set(&walk->labels, LABEL_THREAD_NAME, "timer");
		return;
	}

	addr_t configurations =
		mem_pointer(memory, request + host_field(&nginx->layout, REQUEST_CONFIGURATION));
	labels_set(&walk->labels, LABEL_ENDPOINT,
		   nginx_location_name(nginx, walk->in.later, configurations));
	label_details(walk, &middle);
	nginx->started_in = walk->in.serial;
	nginx->start = middle.start;
	if (walk->in.requests.follows)
		walk->request = (struct request_mark){ nginx_request_key(nginx, memory, request),
						       .is_listed = true };
}

/* Only the outermost thread is sure to belong to the request. */
static addr_t find_request(struct nginx *nginx, struct walk *walk)
{
	struct luajit *lj = luajit_of(nginx->host.vm);
	const struct vm_task *task = walk->in.task;

	lj_begin_walk(lj, walk);
	if (!lj->entries.count || (task && task->host != &nginx->host))
		return 0;

	addr_t request = request_of(nginx, walk->in.memory,
				    &lj->entries.items[lj->entries.count - 1].thread);
	return task || is_on_stack(walk, request) ? request : 0;
}

static void walk_host(struct host *host, struct walk *walk)
{
	struct nginx *nginx = nginx_of(host);
	addr_t request = find_request(nginx, walk);

	label_lock_wait(nginx, walk);
	if (request)
		nginx_label_request(nginx, walk, request);
	nginx_find_turn(nginx, walk, request);
}

/* For a core file, the time at which nginx last woke is the latest there is. */
static int64_t age_ms(const struct nginx *nginx)
{
	const struct space *space = nginx->host.vm->space;
	int64_t time[2] = { 0 };

	if (space->tid)
		return request_age_ms(nginx->start, clock_read(CLOCK_REALTIME) / NS_PER_MS,
				      clock_now() / NS_PER_MS);
	mem_read(space->memory, mem_pointer(space->memory, nginx->cached_time), time, sizeof time);

	uint64_t unix_ms = (uint64_t)time[0] * (NS_PER_SECOND / NS_PER_MS) + (uint64_t)time[1];
	return request_age_ms(nginx->start, (int64_t)unix_ms,
			      (int64_t)mem_pointer(space->memory, nginx->current_ms));
}

static enum naming label(struct host *host, const struct walk *walk, struct stack *stack)
{
	const struct nginx *nginx = nginx_of(host);

	if (nginx->timer_in == walk->in.serial)
		nginx_context_name_timer(host, walk, stack);
	if (walk->in.requests.details && nginx->started_in == walk->in.serial)
		stack->age_ms = age_ms(nginx);
	return NAMING_DONE;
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
	addr_t contexts =
		mem_pointer(memory, request + host_field(&nginx->layout, REQUEST_CONFIGURATION) -
					    CONTEXTS_BEFORE_CONFIGURATION);
	addr_t own = entry_for_module(memory, memory, contexts, nginx->lua_module);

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

static enum walk_status walk_task(struct host *host, struct walk *walk)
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

	bool has_children =
		read_coroutines(nginx, walk, request_of(nginx, walk->in.memory, &root), &list);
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

static void list_tasks(struct host *host, struct task_listing *listing)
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

const struct host_kind nginx_host = {
	.name = "nginx",
	.runtime = &luajit_runtime,
	.size = sizeof(struct nginx),
	.attach = attach,
	.detach = detach,
	.walk = walk_host,
	.label = label,
	.list_tasks = list_tasks,
	.walk_task = walk_task,
	.list_requests = nginx_list_requests,
	.has_loop = true,
};
