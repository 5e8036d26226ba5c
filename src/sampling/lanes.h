/* lanes.h - what --requests keeps of each thread and process.  All zeroes is the start. */
#pragma once

#include "src/sampling/tracker.h"

struct thread_lane {
	struct tracker *tracker; /* NULL before its first look */
	struct lane lane;
	bool is_blind; /* Its last stack did not show whether it is in a request. */
};

struct process_lane {
	struct tracker *tracker; /* NULL until a tick has met it */
	int64_t clock_offset_ns; /* of its time namespace, from lspy's */

	/* For a host that lists its requests. */
	struct lane lane;
	int64_t considered_at, next_listing_at;
	bool has_run; /* since the last listing */

	/* For one that lists only tasks: what each was last found to work for, and so the thread.
	 */
	struct table tasks;
	struct task_request {
		addr_t task;
		uint64_t version, key; /* `key` is 0 if it works for none */
		char endpoint[LABEL_VALUE_SIZE];
	} running;
};

void thread_lane_deinit(struct thread_lane *thread);
void process_lane_deinit(struct process_lane *process);
