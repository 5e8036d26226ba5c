/* request_mark.h - which request a stack works for, as opposed to what kind of request. */
#pragma once

#include "remote/vm_task.h"

/* All zeroes is none. */
struct request_mark {
	uint64_t key; /* differs between the requests of one process */

	/* By the target's monotonic clock, or the time of day; 0 if it is not known. */
	int64_t start_ns;
	bool start_is_unix;

	/* Its host lists it, since it outlasts its time on a thread.  Otherwise it has ended once
	 * its thread is seen elsewhere. */
	bool is_listed;
	addr_t task; /* for a host that lists tasks in place of requests: the one that it runs in */
};

/* One pass over the requests that a host has begun and not ended. */
struct request_listing {
	/* `endpoint` is valid only during the call. */
	void (*visit)(struct request_listing *listing, const struct request_mark *mark,
		      const char *endpoint);
};
