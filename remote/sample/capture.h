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

/* For a thread that `stat` has just shown running. */
enum capture_result capture_running(struct capturer *capturer, struct tracer *tracer,
				    struct target *target, struct thread *thread,
				    const struct proc_stat *stat);

/* For a sleeper, which is stopped only if that is both needed and harmless.
 * The stack holds for as long as the thread's activity equals `activity`. */
enum capture_result capture_sleeping(struct capturer *capturer, struct tracer *tracer,
				     struct target *target, struct thread *thread,
				     const struct proc_stat *stat, struct task_activity *activity);

/* For a thread that cannot move, as in a core file; or, with `parked`, for a VM
 * thread that has no OS thread. */
void capture_still(struct capturer *capturer, struct target *target, struct thread *thread,
		   const struct thread_state *state, addr_t parked);
