/* follower.h - `--requests`: turns each tick into looks for the tracker.
 *
 * A thread's sample is a look at that thread, and so is a tick at which it has not moved.  Where
 * requests wait on no thread, their host's list is read at each tick instead.  Nothing is stopped.
 */
#pragma once

#include "remote/host.h"
#include "src/sampling/hook.h"

struct follower {
	struct hook hook;
	struct tracker tracker;
	const struct tree *tree;
	const struct ledger *ledger;
	struct capturer *capturer;
};

void follower_init(struct follower *follower, struct recorder *recorder, const struct tree *tree,
		   const struct ledger *ledger, struct capturer *capturer);

/* In listed.c: one look at the list of `host`. */
void listed_look(struct tree_process *process, struct host *host, struct capturer *capturer);

/* The mark's start by lspy's clock. */
int64_t listed_start(const struct process_lane *process, const struct request_mark *mark);
