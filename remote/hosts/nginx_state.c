/* nginx_state.c - how far a request of nginx's has come, and what it waits for. */
#include <string.h>

#include "remote/hosts/nginx.h"
#include "remote/luajit/vm.h"

enum {
	MAIN_BEFORE_LOCATION = 2 * WORD, /* among a request's arrays of configurations */
};

static bool label_upstream(struct nginx *nginx, struct walk *walk, addr_t request)
{
	struct memory *memory = walk->in.memory;
	const struct layout *layout = &nginx->layout;
	addr_t configurations = request + host_field(layout, REQUEST_CONFIGURATION);

	return layout_has(layout, REQUEST_UPSTREAM) &&
	       nginx_peers_label_upstream(
		       &nginx->peers, walk, request,
		       mem_pointer(memory, request + host_field(layout, REQUEST_UPSTREAM)),
		       mem_pointer(memory, configurations - MAIN_BEFORE_LOCATION));
}

static void label_wait(struct nginx *nginx, struct walk *walk, addr_t request, const char *phase)
{
	struct luajit *lj = luajit_of(nginx->host.vm);

	lj_begin_walk(lj, walk);
	if (!lj->entries.count) {
		/* The Lua module's record still has the last phase in which it ran. */
		if (label_upstream(nginx, walk, request))
			labels_set(&walk->labels, LABEL_PHASE, "content");
		return;
	}
	labels_set(&walk->labels, LABEL_PHASE, phase);
	if (!walk->in.task)
		return;

	addr_t coroutine =
		nginx_coroutine_record(nginx, walk, request, lj->entries.items[0].thread.address);
	if (coroutine)
		nginx_peers_label_cosocket(walk, request, coroutine);
}

void nginx_label_state(struct nginx *nginx, struct walk *walk, addr_t request, bool is_fake)
{
	const struct request_options *options = &walk->in.requests;

	if (!is_fake && !options->follows && !options->chosen)
		return;

	addr_t record = nginx_lua_record(nginx, walk->in.memory, request);
	const char *phase = nginx_context_phase(&nginx->context, walk->in.memory, record);
	if (!strcmp(phase, "timer"))
		nginx->timer_in = walk->in.serial;
	if (options->follows)
		label_wait(nginx, walk, request, phase);
	nginx_context_follow_paths(&nginx->context, &nginx->host, walk, record);
}
