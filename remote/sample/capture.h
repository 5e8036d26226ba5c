/* capture.h - from a thread to its named stack: hold, copy, release, walk, name.
 *
 * The same walk serves a held thread, a sleeper and a core file.  Only the way to the registers,
 * and to a consistent view of memory, differs: source.h has that part.  This is the one place that
 * takes a sample again. */
#pragma once

#include "remote/native/unwind.h"
#include "remote/process/caution.h"
#include "remote/process/hold.h"
#include "remote/process/task.h"
#include "remote/sample/copy.h"
#include "remote/sample/stack.h"

struct capture_options {
	size_t max_depth;
	enum frame_filter filter;
	bool reference_unwinder;
	bool nonblocking;
	bool locals;
	struct request_options requests;
};

/* What captures remember about one thread. */
struct thread {
	struct task task;
	pid_t inner_tid;
	struct copy_plan plan;
	struct page_set name_pages;
	addr_t thread_pointer;
	uint64_t generation; /* of the target, to which inner_tid and thread_pointer belong */
};

void thread_init(struct thread *thread, pid_t pid, pid_t tid);
void thread_deinit(struct thread *thread);

/* How the samples of running threads have been taken. */
struct capture_counts {
	int64_t copied;
	int64_t held;   /* walked while held */
	int64_t missed; /* those of the last that first tried a copy */
};

struct capturer {
	struct capture_options options;
	struct page_cache *cache;
	struct unwinder unwinder;
	struct walk walk;
	struct capture_counts counts;
	struct thread no_thread; /* what captures remember about tasks */

	/* The outcome of the last capture. */
	struct stack stack;
	int64_t held_ns;
};

void capturer_init(struct capturer *capturer, const struct capture_options *options);
void capturer_deinit(struct capturer *capturer);

enum capture_result {
	CAPTURE_DONE,
	CAPTURE_MOVED,   /* it went to sleep, woke up or exited */
	CAPTURE_REFUSED, /* it cannot be traced, or its process cannot be read */
};

enum capture_goal {
	CAPTURE_IF_RUNNING,
	CAPTURE_ANY_STATE,
	CAPTURE_WHOLE, /* as the last, and a running thread whose stack is cut gets more chances */
};

/* What /proc showed of a thread when it was captured. */
struct sighting {
	bool has_stat; /* set it if `stat` has just been read, which saves reading it again */
	struct proc_stat stat;
	struct task_activity activity; /* a sleeper's stack holds while its activity equals this */

	/* For a caller that watches the thread over time; others leave them zero. */
	struct caution *caution;
	bool was_just_awake;

	/* What the capture found and did. */
	long call; /* the system call in which a running thread was stopped, or -1 */
	uint64_t
		slices_at_slow_stop; /* if that stop was slow to come from another CPU; or else 0 */
	int transfers_cut;
};

/* In live.c.  A sleeper is stopped only if that is both needed and harmless. */
enum capture_result capture_live(struct capturer *capturer, struct tracer *tracer,
				 struct target *target, struct thread *thread,
				 enum capture_goal goal, struct sighting *sighting);

/* For a thread that cannot move, as in a core file. */
void capture_still(struct capturer *capturer, struct target *target, struct thread *thread,
		   const struct thread_state *state);
