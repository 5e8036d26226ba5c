/* source.h - where a capture gets its raw samples: a live thread, a core file or a test. */
#pragma once

#include "remote/sample/capture.h"

/* One capture, which may take several raw samples. */
struct capture {
	struct capturer *capturer;
	struct target *target;
	struct thread *thread;

	const struct source *source;

	/* capture.c's own. */
	bool has_missed, is_unforeseen;
	struct regs registers;
	struct addr_range native_stack;
};

struct source {
	/* Takes one raw sample, by calling one of the functions below.  If it calls more than one,
	 * the last counts. */
	enum capture_result (*take)(struct source *source, struct capture *capture);

	bool runs; /* the thread moves on by itself, so waiting may help; `take` may set it */
	bool wants_whole;    /* see CAPTURE_WHOLE */
	bool keeps_mappings; /* the caller is going through the target's mappings or VMs */
	int moves_max;       /* how often to try again after CAPTURE_MOVED */
};

/* For a thread that is held.  It is copied if that is likely to be enough, and walked otherwise. */
void capture_held(struct capture *capture, const struct thread_state *state);

/* Walks at once, held or not, so capturer->walk has the result.  `task` may be NULL. */
void capture_walk(struct capture *capture, const struct thread_state *state, enum walk_view view,
		  const struct vm_task *task);

/* Called after the release.  Walks the copy, if one was made.  False if that walk missed. */
bool raw_finish_walk(struct capture *capture);

/* Takes raw samples until one gives a good stack, or trying again would not help. */
enum capture_result capture_from(struct capturer *capturer, struct target *target,
				 struct thread *thread, struct source *source);
