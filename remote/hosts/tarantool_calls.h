/* tarantool_calls.h - the stored procedure that a fiber of Tarantool's is running for a client.
 *
 * The C frame that has called it points at its name.  But that lies in the connection's input,
 * which is reused as soon as the fiber yields, and then holds other calls and their arguments. */
#pragma once

#include "base/cache.h"
#include "remote/hosts/native.h"
#include "remote/sample/stack.h"

enum {
	CALLER_KINDS = 2,
};

struct tarantool_calls {
	struct layout layout;
	struct addr_range callers[CALLER_KINDS];
	struct cache names; /* by a procedure's function and the length of its name */

	/* What a walk has found. */
	uint64_t found_in;
	char text[LABEL_VALUE_SIZE];
	uint32_t length;
	bool is_intact;
};

void tarantool_calls_init(struct tarantool_calls *calls, const struct host *host);
void tarantool_calls_deinit(struct tarantool_calls *calls);

/* As host_kind.walk, for a stack that is the fiber's, and then as host_kind.label. */
void tarantool_calls_walk(struct tarantool_calls *calls, const struct walk *walk, addr_t fiber);
void tarantool_calls_label(struct tarantool_calls *calls, const struct host *host,
			   const struct walk *walk, struct stack *stack);
