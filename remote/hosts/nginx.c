/* nginx.c - the request behind a Lua thread in nginx. */
#include "remote/hosts/nginx.h"

#include <sys/param.h>

#include "base/clock.h"
#include "remote/luajit/vm.h"
#include "remote/sample/stack.h"

/* A reload may put another location at a cached address. */
#define LOCATIONS_LAST_NS NS_PER_SECOND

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
	METHOD_SIZE = 16,
	LOCATIONS_MAX = 4096,
	/* So much of a coroutine's record includes the timer and the socket that it last waited on.
	 */
	COROUTINE_SIZE = 192,
};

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
	host_find_symbol(host, "ngx_http_upstream_module", &nginx->upstream_module);
	nginx->loop.pass = host_find_function(host, "ngx_process_events_and_timers");
	nginx->loop.posted = host_find_function(host, "ngx_event_process_posted");
	nginx->loop.timers = host_find_function(host, "ngx_event_expire_timers");
	nginx->loop.waits = loop_find_waits(host);
	nginx_context_init(nginx);
	nginx->shared_lock = host_find_function(host, "ngx_shmtx_lock");
	nginx->locations = CACHE_OF(
		struct { char name[LABEL_VALUE_SIZE]; }, LOCATIONS_MAX, NULL);
	nginx->uses_global =
		image_find_constant(lua->image, NGINX_REQUEST_GLOBAL, sizeof NGINX_REQUEST_GLOBAL);
	nginx->layout.names = field_names;
	if (!host_extract(host, rules, ARRAY_SIZE(rules), &nginx->layout,
			  nginx->uses_global ? NGINX_REQUIRED : NGINX_REQUIRED + 1, err))
		return EXTRACT_FAILED;
	if (nginx_middle_offset(nginx) + offsetof(struct request_middle, method_text) !=
	    nginx_field(nginx, REQUEST_METHOD_TEXT)) {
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

	addr_t own = nginx_module_entry(later.unchecked, configurations, nginx->core_module);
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

	nginx_context_label(nginx, walk, request, !middle.method_text.size);

	/* A timer has a request only in name. */
	if (!middle.method_text.size) {
		if (walk->in.task)
			labels_set(&walk->labels, LABEL_THREAD_NAME, "timer");
		return;
	}

	addr_t configurations =
		mem_pointer(memory, request + nginx_field(nginx, REQUEST_CONFIGURATION));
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

	addr_t request = nginx_request_of(nginx, walk->in.memory,
					  &lj->entries.items[lj->entries.count - 1].thread);
	return task || is_on_stack(walk, request) ? request : 0;
}

/* The function that polls has no symbol, and the two others may have been tail calls. */
static size_t find_dispatcher(const struct nginx_loop *loop, const struct walk *walk)
{
	size_t posted = loop_find_frame(walk, loop->posted);
	size_t timers = loop_find_frame(walk, loop->timers);
	size_t pass = loop_find_frame(walk, loop->pass);

	if (posted != NO_FRAME || timers != NO_FRAME)
		return posted != NO_FRAME ? posted : timers;
	return pass != NO_FRAME && pass ? pass - 1 : NO_FRAME;
}

/* Which handler the event loop is running.  `request` is 0 if the stack shows none.
 *
 * One pass of the loop calls the handlers of sockets, of timers and of posted events, and updates
 * the cached clock once.  Lua can update that clock too, by ngx.update_time(). */
static void find_turn(const struct nginx *nginx, struct walk *walk, addr_t request)
{
	struct memory *memory = walk->in.memory;

	if (!loop_begin_turn(walk))
		return;

	size_t dispatcher = find_dispatcher(&nginx->loop, walk);
	if (dispatcher == NO_FRAME || !dispatcher ||
	    loop_is_wait(&nginx->loop.waits, &walk->native.items[dispatcher - 1]))
		return;

	/* That loop keeps its event in no register, so only a request tells its handlers apart. */
	bool is_posted = loop_find_frame(walk, nginx->loop.posted) == dispatcher;
	if (is_posted && !request)
		return;
	loop_set_busy(walk, dispatcher);
	walk->turn.pass = mem_pointer(memory, nginx->current_ms);
	if (!request)
		return;
	walk->turn.handler = nginx_request_key(nginx, memory, request);
	walk->turn.resumption = loop_digest(memory, nginx_running_coroutine(nginx, memory, request),
					    COROUTINE_SIZE);
}

static void walk_host(struct host *host, struct walk *walk)
{
	struct nginx *nginx = nginx_of(host);
	addr_t request = find_request(nginx, walk);

	label_lock_wait(nginx, walk);
	if (request)
		nginx_label_request(nginx, walk, request);
	find_turn(nginx, walk, request);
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

const struct host_kind nginx_host = {
	.name = "nginx",
	.runtime = &luajit_runtime,
	.size = sizeof(struct nginx),
	.attach = attach,
	.detach = detach,
	.walk = walk_host,
	.label = label,
	.list_tasks = nginx_list_tasks,
	.walk_task = nginx_walk_task,
	.list_requests = nginx_list_requests,
	.has_loop = true,
};
