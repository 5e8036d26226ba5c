/* peer.h - the label `peer`, for a wait of which only the descriptor is known.
 *
 * The kernel lists sockets only all together, which takes several milliseconds.  So each answer is
 * kept, and the lists are read within a budget.  That would not do for a program that opens a
 * connection for each call.  So a sleeping thread's socket is asked for its ends, and needs no list
 * if an earlier one has shown that its remote end is a server, or its own port a listener's. */
#pragma once

#include "base/budget.h"
#include "base/cache.h"
#include "remote/labels.h"
#include "remote/process/task.h"

struct peer_names {
	struct cache by_socket;
	struct cache known_ends; /* a set, of servers' addresses and of listeners' ports */
	struct budget budget;
};

void peer_names_init(struct peer_names *names);
void peer_names_deinit(struct peer_names *names);

/* For a thread that must still be in the sleep that `activity` was read in. */
void peer_label_sleeper(struct peer_names *names, struct task *task, struct memory *memory,
			const struct task_activity *activity, struct labels *labels);

/* `tid` is any thread of the process. */
void peer_label_descriptor(struct peer_names *names, pid_t tid, int fd, struct labels *labels);
