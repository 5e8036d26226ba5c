/* runtime.h - what lspy asks of each language runtime. */
#pragma once

#include "base/budget.h"
#include "extract/layout.h"
#include "remote/census.h"
#include "remote/checks.h"
#include "remote/target/catalog.h"
#include "remote/vm_task.h"
#include "remote/walk.h"

/* One module's runtime in one process, however many states it runs.  A runtime
 * embeds this at the start of a struct of its own. */
struct vm {
	const struct runtime *runtime;
	const struct space *space;
	struct module *module;
	struct functions *functions;
	struct notices *notices;
	struct layout layout; /* this process's copy: probes complete it */
	void **shared;        /* as in struct found_runtime */
	struct check_state checks[CHECK_COUNT];

	bool has_sought_hosts;
	VEC(struct host *) hosts;
	struct backoff state_searches;

	/* target.c's own, from the first refusal until the VM is ready. */
	struct {
		bool stands;
		struct backoff retries;
		const char *notice;
	} refusal;
};

enum vm_readiness {
	VM_STARTING, /* nothing to validate yet; ask again later */
	VM_READY,
	VM_REFUSED, /* the layout contradicts the live VM: `err` names the field */
};

enum step_result {
	STEP_PASS, /* not this runtime's code */
	STEP_DONE,
	STEP_ROOT,   /* a coroutine starts here: the native stack is whole */
	STEP_FAILED, /* walk->native_status says why */
};

/* The target runs on while its frames are named, and may free their code and reuse the address.  A
 * runtime must notice that.  It never gives the name of whatever has taken a frame's place. */
enum naming {
	NAMING_DONE,
	NAMING_STALE, /* the sample is taken again */
};

struct runtime {
	const char *name; /* the value of the `runtime` label */
	size_t vm_size;   /* lspy allocates the VM, zeroed, and fills in its struct vm */

	/* Called once for every binary that a target maps, so "absent" must come quickly. */
	enum extract_result (*extract)(struct image *image, struct layout *layout, struct err *err);

	/* Probes and validates, while no thread is held.  Called before the first
	 * walk, then now and then while the answer is VM_STARTING, and after each
	 * walk that ends in WALK_UNPREPARED.  A VM is stepped and walked unless it
	 * was refused: one that is starting says WALK_UNPREPARED if it has frames.
	 * A refused one starts again later, as it stands. */
	enum vm_readiness (*prepare)(struct vm *vm, struct err *err);

	/* Frees what the VM owns.  May be NULL. */
	void (*detach)(struct vm *vm);

	/* Called while the thread is held, just before its copy is frozen.  It reads, or
	 * prefetches, stacks whose size the last walks cannot foretell.  Only walk->in is set.  May
	 * be NULL. */
	void (*copy_stacks)(struct vm *vm, const struct walk *walk);

	/* Offered each native frame (the last of walk->native) before its CFI is
	 * tried.  For STEP_DONE it fills `caller`, which starts with no register
	 * known, with at least pc and sp.  May be NULL. */
	enum step_result (*step)(struct vm *vm, struct walk *walk, struct regs *caller);

	/* Adds this thread's runs, leaf first.  What it added stays if it fails. */
	enum walk_status (*walk)(struct vm *vm, struct walk *walk);

	/* Adds the variables of the frames that `walk` or `walk_task` has just added to
	 * walk->locals. The walk is never that of a copy. */
	void (*read_locals)(struct vm *vm, struct walk *walk);

	/* The next two are called after the release.  In `memory`, what the walk has read is
	 * unchanged, and the rest is the target as it is now. */

	/* Finishes the VM's runs: it may add to walk->script and repoint them.  From then on the
	 * walk is never changed.  May be NULL. */
	void (*finish_runs)(struct vm *vm, struct memory *memory, struct walk *walk);

	/* Gives function and line for each frame of the VM's runs, markers aside, and sets the
	 * labels that are names.  `named` runs parallel to walk->script.  A function left NULL is
	 * unknown. */
	enum naming (*name_frames)(struct vm *vm, struct memory *memory, const struct walk *walk,
				   struct frame *named, struct labels *labels);

	/* Searches the whole process for states that no walk has met.  Called now and then before
	 * tasks are listed, and followed by `prepare`.  May be NULL. */
	void (*find_states)(struct vm *vm, struct task_listing *listing);

	/* Visits all that may be tasks within the listing's scope.  The VM may still be starting.
	 */
	void (*list_tasks)(struct vm *vm, struct task_listing *listing);

	/* As `walk`, for walk->in.task.  It adds no frame unless that task waits. */
	enum walk_status (*walk_task)(struct vm *vm, struct walk *walk);

	/* The VM's thread that holds the lock just now; 0 if that is unknown, or if the wait is
	 * over. May be NULL. */
	addr_t (*find_holder)(struct vm *vm, const struct lock_wait *wait);

	/* Adds the counters of the states that walks or searches have met.  It is called between
	 * samples, so it must be quick.  False if it has none to give. */
	bool (*read_counters)(struct vm *vm, struct vm_counters *counters);

	/* Called after `find_states`, and only if `read_counters` gives some. */
	void (*take_census)(struct vm *vm, struct census *census);
};

extern const struct runtime luajit_runtime, lua_runtime, ruby_runtime;

/* Ends with NULL. */
extern const struct runtime *const runtimes[];

/* Looks for each runtime in a binary, once, and fills binary->runtimes. */
void runtimes_examine(struct catalog *catalog, struct binary *binary);
