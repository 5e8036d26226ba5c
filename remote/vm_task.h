/* vm_task.h - a coroutine, fiber or VM thread that runs on no OS thread just now. */
#pragma once

#include "base/memory.h"
#include "base/table.h"

struct host;
struct vm;

enum task_kind {
	TASK_PARKED,    /* a thread of the VM's own */
	TASK_SUSPENDED, /* a coroutine or a fiber */
};

struct vm_task {
	enum task_kind kind;
	addr_t address;
	struct vm *vm;
	struct host *host; /* NULL unless it is the host that knows how to walk it */
};

enum task_scope {
	TASKS_PARKED,
	TASKS_WAITING, /* also suspended ones; where a host keeps a list, only those on it */
	TASKS_ALL,
};

/* One pass over a process's tasks, made while it runs.  Each task is visited as soon as it is
 * found, or those that wait only briefly would be gone before their turn. */
struct task_listing {
	enum task_scope scope;

	/* The task may turn out not to wait.  The target's mappings and VMs stay as they are. */
	void (*visit)(struct task_listing *listing, const struct vm_task *task);

	/* Called often, where the listing may be left while the target is sampled.  May be NULL. */
	void (*pause)(struct task_listing *listing);

	bool may_be_partial; /* it need look only where an earlier search has found tasks */

	struct table covered; /* addresses of coroutines that are part of a host's task */
	bool is_cut;          /* a search has met its limit, so tasks may be missing */
	bool is_partial;
};

static inline void task_listing_pause(struct task_listing *listing)
{
	if (listing->pause)
		listing->pause(listing);
}
