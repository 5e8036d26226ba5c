/* peer.h - the label `peer`, for a wait of which only the descriptor is known.
 *
 * The kernel lists sockets only all together, which takes a millisecond or more.  So each answer is
 * kept, and the lists are read within a budget. */
#pragma once

#include "base/budget.h"
#include "base/cache.h"
#include "remote/labels.h"
#include "remote/process/task.h"

struct peer_names {
	struct cache by_socket;
	struct budget budget;
};

void peer_names_init(struct peer_names *names);
void peer_names_deinit(struct peer_names *names);

/* For a thread that must still be in the sleep that `activity` was read in. */
void peer_label_sleeper(struct peer_names *names, struct task *task, struct memory *memory,
			const struct task_activity *activity, struct labels *labels);

/* `tid` is any thread of the process. */
void peer_label_descriptor(struct peer_names *names, pid_t tid, int fd, struct labels *labels);
