/* stall_finder.h - finding the handlers that block an event loop, and threads that keep the GVL.
 *
 * It keeps some stacks of each process's present turn, and nothing of earlier ones. */
#pragma once

#include "formats/view/stalls.h"
#include "src/sampling/hook.h"

/* Embed it, and give its hook to the session, which must take wall time and ask for turns. */
struct stall_finder {
	struct hook hook;
	const struct ledger *ledger; /* the session's */
	int64_t over_ns;

	/* Called as each stall ends, in the midst of a tick. */
	void (*found)(struct stall_finder *finder, const struct stall_facts *stall);

	/* If the caller has initialised it, this gets every stall's samples. */
	struct recorder all;

	bool has_seen_work; /* a handler, or a thread that runs Ruby */
	VEC(struct watched_process *) processes;
};

/* It sets `hook`.  The caller sets the members from `ledger` to `found`. */
void stall_finder_init(struct stall_finder *finder);
void stall_finder_deinit(struct stall_finder *finder);

/* Whether stalls of the process can be found, or may be once its VM is ready. */
bool stall_finder_knows(const struct target *target);

/* Reports the stalls that are still going on. */
void stall_finder_finish(struct stall_finder *finder);
