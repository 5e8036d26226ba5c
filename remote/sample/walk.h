/* walk.h - one thread's raw stack: numbers only, leaf first.
 *
 * The unwinder fills in the native frames, then each VM adds runs of script
 * frames.  The thread may be held meanwhile, so nothing that works on a walk
 * opens a file, prints, or looks up a name. */
#pragma once

#include "base/alloc.h"
#include "base/cpu.h"
#include "remote/sample/labels.h"
#include "remote/target/space.h"

struct vm;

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
	uint64_t detail[2];
	uint32_t kind;
	bool compiled;
	const char *marker; /* a literal such as "[gc]": the frame is shown as that */
};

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

struct walk {
	const struct space *space;
	struct memory *memory; /* cached: the pages read by this thread's last walk cost nothing */
	size_t max_depth;      /* for native frames, and for script frames */
	uint64_t serial;       /* differs between walks, for a VM's scratch state */
	int tid;               /* as the target knows it */
	bool main_thread;
	bool asleep;           /* in a system call */
	addr_t thread_pointer; /* the TLS base; 0 if this thread has never been stopped */
	addr_t pointer_mask;   /* clears the signature of a return address */
	addr_t task;           /* see runtime.list_tasks: such a walk has no native frames */

	VEC(struct native_frame) native;
	VEC(struct script_frame) script;
	VEC(struct script_run) runs;
	enum walk_status native_status; /* a VM clears it on recognising a coroutine's root */
	enum walk_status script_status;

	struct labels labels; /* whoever knows a value sets it */
	addr_t vm_thread;     /* passed to runtime.name_thread */
};

/* Starts a run, to which walk_add_frame then adds.  It may stay empty. */
void walk_add_run(struct walk *walk, struct vm *vm, size_t anchor, enum vm_state state);

/* Adds the caller of the frame added last.  False once max_depth is reached. */
bool walk_add_frame(struct walk *walk, struct script_frame frame);

/* Forgets the frames, for the next walk. */
void walk_reset(struct walk *walk);
void walk_deinit(struct walk *walk);
