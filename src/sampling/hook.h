/* hook.h - for a question that needs more of a sample than the sinks get. */
#pragma once

#include "src/sampling/tree.h"

/* No thread is held during any of these.  Each may be NULL. */
struct hook {
	/* A thread is about to be captured.  It may want the CPU that lspy is on. */
	void (*before)(struct hook *hook, struct tree_process *process, bool shares_cpu);

	/* That sample is kept.  The hook may shorten capturer->stack before it is recorded. */
	void (*after)(struct hook *hook, struct tree_process *process,
		      const struct sample_origin *origin, struct capturer *capturer);

	/* The process has ended, or the profile is about to be read. */
	void (*settle)(struct hook *hook, struct tree_process *process);

	/* Adds lines to the closing ones. */
	void (*describe)(const struct hook *hook, FILE *out);

	/* The stack of a task has been read, and is kept. */
	void (*after_task)(struct hook *hook, struct tree_process *process, struct stack *stack);

	/* All of the process's threads have had their turn in a tick. */
	void (*end_tick)(struct hook *hook, struct tree_process *process);
};
