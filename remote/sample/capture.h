/* capture.h - from a thread to its named stack: hold, prefetch, walk, release, name.
 *
 * The same walk serves a held thread, a sleeper and a core file.  Only the way
 * to the registers, and to a consistent view of memory, differs. */
#pragma once

#include "remote/native/unwind.h"
#include "remote/process/hold.h"
#include "remote/process/task.h"
#include "remote/sample/stack.h"
#include "remote/target/page_cache.h"

struct capture_options {
	size_t max_depth;
	enum frame_filter filter;
	bool reference_unwinder;
	bool nonblocking;
};

/* What captures remember about one thread. */
struct thread {
	struct task task;
	pid_t inner_tid;
	struct page_set walk_pages, name_pages;
	addr_t thread_pointer;
	uint64_t generation; /* of the target, to which inner_tid and thread_pointer belong */
};

void thread_init(struct thread *thread, pid_t pid, pid_t tid);
void thread_deinit(struct thread *thread);

struct capturer {
	struct capture_options options;
	struct page_cache *cache;
	struct unwinder unwinder;
	struct walk walk;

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
};

/* A sleeper is stopped only if that is both needed and harmless. */
enum capture_result capture_live(struct capturer *capturer, struct tracer *tracer,
				 struct target *target, struct thread *thread,
				 enum capture_goal goal, struct sighting *sighting);

/* For a thread that cannot move, as in a core file. */
void capture_still(struct capturer *capturer, struct target *target, struct thread *thread,
		   const struct thread_state *state);

/* Replaces `tasks` with those of all the target's VMs. */
void capture_list_tasks(struct capturer *capturer, struct target *target, struct vm_tasks *tasks);
void capture_task(struct capturer *capturer, struct target *target, const struct vm_task *task);
