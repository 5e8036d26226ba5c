/* live.h - capturing a live thread: holding one that runs, and reading one that sleeps. */
#pragma once

#include "remote/sample/capture.h"

enum capture_goal {
	CAPTURE_IF_RUNNING,
	CAPTURE_ANY_STATE,
	/* As the last, for a thread that is read only once.  This waits for a throttled thread and
	 * for another lspy's hold, and a stack that is cut gets more chances. */
	CAPTURE_WHOLE,
};

struct live_capture {
	enum capture_goal goal;
	int64_t hold_max_ns; /* The capture is given up once it has held for so long.  0 stops
				nothing. */
	bool will_come_back; /* so a sleeper may be left until more is known of its wait */
	bool was_just_awake;
	bool has_stat; /* `stat` has just been read, which saves reading it again */
	struct proc_stat stat;

	/* What the capture has found. */
	int64_t waited_ns;             /* for the thread to stop */
	struct task_activity activity; /* A sleeper's stack holds while its activity equals this. */
	long call;                     /* in which a running thread was stopped, or -1 */
	uint64_t
		slices_at_slow_stop; /* if that stop was slow to come from another CPU; or else 0 */
};

/* A sleeper is stopped only if that is both needed and harmless. */
enum capture_result live_capture(struct capturer *capturer, struct tracer *tracer,
				 struct target *target, struct thread *thread,
				 struct live_capture *live);
