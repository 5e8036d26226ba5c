/* nginx_context.h - what the Lua module's record for a request tells: its phase, and ngx.ctx. */
#pragma once

#include "remote/hosts/native.h"
#include "remote/sample/stack.h"

struct nginx_context {
	struct layout layout;
	addr_t registry; /* of the module's Lua state; 0 until it has been found */
};

void nginx_context_init(struct nginx_context *context, const struct host *host);

/* As ngx.get_phase() spells it; "" if unknown.  It is the last phase in which Lua was entered. */
const char *nginx_context_phase(const struct nginx_context *context, struct memory *memory,
				addr_t record);

/* Sets the chosen labels whose paths start at ngx.ctx. */
void nginx_context_follow_paths(struct nginx_context *context, const struct host *host,
				struct walk *walk, addr_t record);

/* Sets the endpoint of a timer, after the place at which its callback is defined. */
void nginx_context_name_timer(const struct host *host, const struct walk *walk,
			      struct stack *stack);
