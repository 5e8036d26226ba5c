/* nginx_peers.h - the upstream or the cosocket for which a request of nginx's waits.
 *
 * Both keep a record of their peer, whose connection leads back to its owner.  Nothing is believed
 * unless it does. */
#pragma once

#include "remote/walk.h"

struct nginx_peers {
	addr_t upstream_module;
	addr_t group_offset; /* of the pointer to its `upstream` block; 0 until that has been seen
			      */
};

/* `main_configurations` is the request's array of those.  False unless it waits for an upstream. */
bool nginx_peers_label_upstream(struct nginx_peers *peers, struct walk *walk, addr_t request,
				addr_t upstream, addr_t main_configurations);

/* `coroutine` is the Lua module's record for one that is suspended. */
void nginx_peers_label_cosocket(struct walk *walk, addr_t request, addr_t coroutine);
