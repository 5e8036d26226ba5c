/* host.h - what lspy asks of a program or framework that runs requests or jobs on a VM. */
#pragma once

#include "base/notices.h"
#include "remote/runtime.h"

struct stack;

/* One host on one VM.  A kind of host embeds this at the start of a struct of its own. */
struct host {
	const struct host_kind *kind;
	struct vm *vm;
	struct notices *notices;
	bool has_hidden_states; /* Its tasks are also in states that no sample need ever show. */
};

/* Any of the functions may be NULL.  A host without `attach` is always there. */
struct host_kind {
	const char *name;
	const struct runtime *runtime;
	bool has_loop;    /* Its `walk` sets the turn of the main thread. */
	bool needs_no_vm; /* It reads nothing of the VM, so it need not wait until that is ready. */
	size_t size;      /* lspy allocates the host, zeroed, and fills in its struct host */

	/* Called once for each VM of that runtime, when it is ready or `needs_no_vm`.  A host that
	 * is there but does not fit gets a notice, and the VM's stacks stay as they are. */
	enum extract_result (*attach)(struct host *host, struct err *err);
	void (*detach)(struct host *host);

	/* These two find out whose request a stack is.  The first follows runtime.walk, and can
	 * read the moment of the sample.  The second follows runtime.name_frames. */
	void (*walk)(struct host *host, struct walk *walk);
	enum naming (*label)(struct host *host, const struct walk *walk, struct stack *stack);

	/* For a host that keeps a list of its tasks, which is cheaper than the VM's search. */
	void (*list_tasks)(struct host *host, struct task_listing *listing);

	/* Such a host also has one of these.  The first is as runtime.walk_task.  The second is for
	 * tasks with a native stack, which are then walked as threads are; false if it does not
	 * wait. */
	enum walk_status (*walk_task)(struct host *host, struct walk *walk);
	bool (*task_registers)(struct host *host, addr_t task, struct regs *regs);

	/* Whether the walk shows a task that has not begun, has ended or is pooled. */
	bool (*task_is_idle)(struct host *host, const struct walk *walk);

	/* A host whose requests wait on no thread has one of these.  The first lists them, while
	 * the process runs, and is false if it cannot.  The second is for one that lists only
	 * tasks: it gives a number that changes whenever the task runs, and 0 while it does. */
	bool (*list_requests)(struct host *host, struct request_listing *listing);
	uint64_t (*task_version)(struct host *host, addr_t task);
};

/* Ends with NULL. */
extern const struct host_kind *const host_kinds[];
