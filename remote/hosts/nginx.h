/* nginx.h - what the files about nginx share. */
#pragma once

#include "remote/hosts/loop.h"
#include "remote/hosts/request.h"

struct lj_thread;

#define NGINX_REQUEST_GLOBAL "__ngx_req"

enum nginx_field {
	REQUEST_METHOD,
	REQUEST_METHOD_TEXT,
	REQUEST_CONFIGURATION,
	NGINX_REQUIRED,
	THREAD_REQUEST = NGINX_REQUIRED,

	/* Without these, requests are not followed. */
	REQUEST_MAIN,
	REQUEST_UPSTREAM,
	CONNECTION_REQUESTS,
};

enum {
	NGINX_SIGNATURE = 0x50545448, /* "HTTP", with which a request begins */
	NGINX_MODULES_MAX = 1024,
};

/* The start of one. */
struct nginx_connection {
	addr_t data, read, write;
	int32_t descriptor;
};

struct nginx_text {
	uint64_t size;
	addr_t bytes;
};

/* A request, around its method's number. */
struct request_middle {
	struct request_start start;
	uint64_t method, version;
	struct nginx_text line, uri, query, extension, raw_uri, method_text;
};

struct nginx {
	struct host host;
	struct layout layout;
	bool uses_global;
	struct addr_range shared_lock; /* the code that takes the lock of a shared dictionary */
	addr_t core_module, lua_module, upstream_module, cached_time, current_ms;
	addr_t anchors_key, stream_anchors_key; /* The second is 0 without that module. */

	struct cache locations; /* names, by the address of a location's configuration */
	int64_t locations_since;
	struct task_listing *listing; /* while tasks are listed */

	struct layout record_layout; /* of the Lua module's record for a request */
	addr_t registry;             /* of that module's Lua state; 0 until it has been found */
	addr_t group_offset;         /* of the pointer to an `upstream` block; 0 until seen */
	uint64_t timer_in;           /* the last walk that was of a timer */

	uint64_t started_in; /* the walk whose request began at `start` */
	struct request_start start;

	addr_t cycle; /* the variable that points at it */
	struct nginx_connections {
		addr_t first; /* 0 until they have been found */
		uint64_t count, stride;
	} connections;

	struct nginx_loop {
		struct addr_range pass, posted, timers; /* the code of nginx's functions */
		struct loop_waits waits;
	} loop;
};

static inline struct nginx *nginx_of(struct host *host)
{
	return CONTAINER_OF(host, struct nginx, host);
}

static inline addr_t nginx_field(const struct nginx *nginx, enum nginx_field name)
{
	return host_field(&nginx->layout, name);
}

static inline addr_t nginx_middle_offset(const struct nginx *nginx)
{
	return nginx_field(nginx, REQUEST_METHOD) - offsetof(struct request_middle, method);
}

/* A module's first word is its index in each request's arrays. */
static inline addr_t nginx_module_entry(struct memory *memory, addr_t array, addr_t module)
{
	uint64_t index = mem_pointer(memory, module);

	return array && index < NGINX_MODULES_MAX ? mem_pointer(memory, array + index * WORD) : 0;
}

/* "" if it cannot be read.  It is valid until the next call. */
const char *nginx_location_name(struct nginx *nginx, struct later_memory later,
				addr_t configurations);

/* Says in the walk all that is wanted of the request that it works for. */
void nginx_label_request(struct nginx *nginx, struct walk *walk, addr_t request);

/* These are in nginx_coroutines.c, as are the Lua module's records below. */
addr_t nginx_request_of(const struct nginx *nginx, struct memory *memory,
			const struct lj_thread *thread);
void nginx_list_tasks(struct host *host, struct task_listing *listing);
enum walk_status nginx_walk_task(struct host *host, struct walk *walk);

/* The Lua module's record of the coroutine that it is running for the request, or 0. */
addr_t nginx_running_coroutine(const struct nginx *nginx, struct memory *memory, addr_t request);

/* The Lua module's records of a request, and of one of its Lua threads; 0 if there is none. */
addr_t nginx_lua_record(const struct nginx *nginx, struct memory *memory, addr_t request);
addr_t nginx_coroutine_record(const struct nginx *nginx, const struct walk *walk, addr_t request,
			      addr_t thread);

/* These are in nginx_context.c. */
void nginx_context_init(struct nginx *nginx);
/* Sets the request's phase, its peer and the chosen labels.  No client has made a fake one. */
void nginx_context_label(struct nginx *nginx, struct walk *walk, addr_t request, bool is_fake);
/* Sets the endpoint of a timer, after the place at which its callback is defined. */
void nginx_context_name_timer(const struct host *host, const struct walk *walk,
			      struct stack *stack);

/* These are in nginx_peers.c.  The first is 0, and the second false, without an upstream. */
addr_t nginx_upstream_of(const struct nginx *nginx, struct memory *memory, addr_t request);
bool nginx_peers_label_upstream(struct nginx *nginx, struct walk *walk, addr_t request);
/* `coroutine` is the Lua module's record for one that is suspended. */
void nginx_peers_label_cosocket(struct walk *walk, addr_t request, addr_t coroutine);

/* These are in nginx_connections.c.  The key is that of request_mark.h; 0 if it is not known. */
uint64_t nginx_request_key(const struct nginx *nginx, struct memory *memory, addr_t request);
bool nginx_list_requests(struct host *host, struct request_listing *listing);

/* A request that waits for an upstream has no coroutine, so it is a task itself. */
void nginx_list_proxied(struct nginx *nginx, struct task_listing *listing);
void nginx_walk_proxied(struct nginx *nginx, struct walk *walk);
