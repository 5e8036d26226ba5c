/* walk.h - one thread's raw stack: numbers only, leaf first.
 *
 * The unwinder fills in the native frames, then each VM adds runs of script frames.  Mostly they
 * work on a copy, but the thread may be held meanwhile.  So nothing that works on a walk opens a
 * file, prints, or searches for a name. */
#pragma once

#include "base/alloc.h"
#include "base/cpu.h"
#include "base/hash.h"
#include "remote/label_paths.h"
#include "remote/locals.h"
#include "remote/request_mark.h"
#include "remote/target/space.h"
#include "remote/turn.h"

struct vm;
struct vm_task;

/* Why a stack is not whole.  It becomes a root frame "[truncated: reason]". */
enum walk_status {
	WALK_OK,
	WALK_TOO_DEEP,
	WALK_UNREADABLE, /* memory that should be there is not */
	WALK_NO_UNWIND_INFO,
	WALK_UNKNOWN_REGISTER, /* only a stopped thread shows it */
	WALK_BAD_FRAME,
	WALK_STALE_OBJECT,
	WALK_VM_IN_TRANSITION, /* the thread is let run and walked again, a few times */
	WALK_UNPREPARED,       /* likewise, after the mappings are reread and VMs prepared */
	WALK_MERGE_FAILED,
	WALK_NOT_STOPPED, /* no registers at all: VMs add what they can find at ANCHOR_ROOT */
	WALK_SCRIPT_LOST, /* in a core file: a VM was running, but its data makes no sense */
	WALK_STATUS_COUNT,
};

const char *walk_status_text(enum walk_status status);

enum vm_state {
	VM_INTERPRETER,
	VM_JIT,
	VM_NATIVE,
	VM_GC,
	VM_COMPILER,
	VM_STATE_COUNT,
};

const char *vm_state_text(enum vm_state state);

struct native_frame {
	struct regs regs;
	addr_t sp;
	struct module *module; /* NULL in JIT code */
	bool interrupted;      /* pc is the next instruction to run, not a return address */
	bool plumbing;         /* set by a VM on its interpreter loop and JIT code, to hide them */
	bool is_wild;          /* its pc is in no code: the thread has crashed there */
};

/* An address inside the instruction that the frame is executing. */
static inline addr_t native_frame_address(const struct native_frame *frame)
{
	return frame->regs.pc - !frame->interrupted;
}

/* Only `marker` and `compiled` mean anything outside the runtime that wrote it. */
struct script_frame {
	addr_t code;
	addr_t position;
	uint64_t detail[3];
	uint32_t kind;
	bool compiled;
	const char *marker; /* a literal such as "[gc]": the frame is shown as that */
};

/* Tells a frame from the others of its walk, also once finish_runs has moved it. */
static inline uint64_t script_frame_key(const struct script_frame *frame)
{
	return hash_bytes(frame->code, frame->detail, sizeof frame->detail);
}

/* Anchors of runs that belong under no native frame. */
#define ANCHOR_ROOT SIZE_MAX       /* below the native root, like a fiber's resumers */
#define ANCHOR_LOST (SIZE_MAX - 1) /* its place is unknown: the stack is marked */

/* Script frames that stand together, as the callees of native frame number
 * `anchor`.  Of two runs with one anchor, the first added is nearer the leaf. */
struct script_run {
	struct vm *vm;
	size_t anchor;
	size_t first, count;
	enum vm_state state; /* that of the run nearest the leaf labels the sample */
};

/* The target as it is now, which may be later than the sample.  Read through it only what provably
 * cannot have changed since, or a hint that is then checked against the walk's own memory.  It is
 * a type of its own so that neither can be passed for the other. */
struct later_memory {
	struct memory *unchecked;
};

/* How a walk sees its thread. */
enum walk_view {
	VIEW_COPY,   /* frozen: a read that it cannot serve voids the walk */
	VIEW_HELD,   /* the thread stands still until the walk has ended */
	VIEW_UNHELD, /* a sleeper or a task, which may move meanwhile; or a core file */
};

/* What to find out about the request that a stack works for. */
struct request_options {
	bool endpoints;
	bool paths;   /* the method and the path too */
	bool details; /* the method and the age too, for a dump */
	bool turns;   /* which handler an event loop is running */
	bool follows; /* --requests: which request it is, and what it waits for */
	const struct label_paths *chosen; /* NULL if there is none */
};

/* What a walk is given.  Nothing changes it. */
struct walk_input {
	const struct space *space;
	struct memory *memory; /* the moment of the sample */
	struct later_memory later;
	enum walk_view view;
	size_t max_depth; /* for native frames, and for script frames */
	uint64_t serial;  /* differs between walks, for a VM's scratch state */

	int tid;       /* as the target knows it */
	int outer_tid; /* as lspy does; 0 unless the process lives */
	bool main_thread;
	bool asleep;                /* in a system call */
	addr_t thread_pointer;      /* the TLS base; 0 if this thread has never been stopped */
	addr_t pointer_mask;        /* clears the signature of a return address */
	const struct vm_task *task; /* NULL for a thread */
	struct request_options requests;
	bool wants_locals;
};

/* The VM's own thread that a stack belongs to, and the lock for which that sleeps. */
struct lock_wait {
	addr_t thread, lock; /* 0 if there is none */
	bool is_global;      /* The lock is Ruby's GVL, which no deadlock can be about. */
};

struct walk {
	struct walk_input in;

	VEC(struct native_frame) native;
	VEC(struct script_frame) script;
	VEC(struct script_run) runs;
	enum walk_status native_status; /* a VM clears it on recognising a coroutine's root */
	enum walk_status script_status;
	struct labels labels; /* whoever knows a value sets it */
	struct lock_wait lock_wait;
	struct locals locals;

	/* Hosts set these. */
	struct request_mark request;
	int awaited_fd; /* 0 unless a task waits for a socket whose peer only the kernel knows */
	struct turn turn;
	const char *marker; /* a literal that stands for a task which has no frames */
};

static inline bool walk_says(const struct walk *walk, enum walk_status status)
{
	return walk->native_status == status || walk->script_status == status;
}

/* Starts a run, to which walk_add_frame then adds.  It may stay empty. */
void walk_add_run(struct walk *walk, struct vm *vm, size_t anchor, enum vm_state state);

/* Adds the caller of the frame added last.  False once max_depth is reached. */
bool walk_add_frame(struct walk *walk, struct script_frame frame);

/* Visits one VM's script frames, run by run.  All zeroes is the start. */
struct walk_cursor {
	size_t index; /* in walk->script */
	size_t run, visited;
};

static inline bool walk_next_frame(const struct walk *walk, const struct vm *vm,
				   struct walk_cursor *cursor)
{
	for (; cursor->run < walk->runs.count; cursor->run++) {
		const struct script_run *run = &walk->runs.items[cursor->run];

		if (run->vm == vm && cursor->visited < run->count) {
			cursor->index = run->first + cursor->visited;
			cursor->visited++;
			return true;
		}
		cursor->visited = 0;
	}
	return false;
}

/* Forgets the results, for the next walk. */
void walk_reset(struct walk *walk);
void walk_deinit(struct walk *walk);
