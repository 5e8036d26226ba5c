/* nginx_loop.c - which handler a worker's event loop is running.
 *
 * One pass of the loop calls the handlers of sockets, of timers and of posted events, and updates
 * the cached clock once.  Lua can update that clock too, by ngx.update_time(). */
#include "remote/hosts/nginx.h"

enum {
	/* So much of a coroutine's record includes the timer and the socket that it last waited on.
	 */
	COROUTINE_SIZE = 192,
};

void nginx_find_loop(struct nginx *nginx)
{
	nginx->loop = (struct nginx_loop){
		host_find_function(&nginx->host, "ngx_process_events_and_timers"),
		host_find_function(&nginx->host, "ngx_event_process_posted"),
		host_find_function(&nginx->host, "ngx_event_expire_timers"),
		loop_find_waits(&nginx->host),
	};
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

void nginx_find_turn(const struct nginx *nginx, struct walk *walk, addr_t request)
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
