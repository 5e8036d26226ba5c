/* capture.h - from a thread to its named stack: hold, copy, release, walk, name.
 *
 * The same walk serves a held thread, a sleeper and a core file.  Only the way to the registers,
 * and to a consistent view of memory, differs: source.h has that part.  This is the one place that
 * takes a sample again. */
#pragma once

#include "remote/native/unwind.h"
#include "remote/process/hold.h"
#include "remote/process/stop_history.h"
#include "remote/sample/copy.h"
#include "remote/sample/peer.h"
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
	struct stop_history history;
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
	int64_t held;       /* walked while held */
	int64_t missed;     /* those of the last that first tried a copy */
	int64_t unforeseen; /* those for which a copy would not have been enough */
};

struct capturer {
	struct capture_options options;
	struct page_cache *cache;
	struct unwinder unwinder;
	struct walk walk;
	struct capture_counts counts;
	struct peer_names peers;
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

/* For a thread that cannot move, as in a core file. */
void capture_still(struct capturer *capturer, struct target *target, struct thread *thread,
		   const struct thread_state *state);
