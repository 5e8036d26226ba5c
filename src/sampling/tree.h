/* tree.h - the processes being profiled, and their threads, as they come and go. */
#pragma once

#include "remote/process/access.h"
#include "remote/process/on_cpu.h"
#include "remote/process/waking.h"
#include "remote/sample/capture.h"
#include "src/sampling/recorder.h"

struct tree_thread {
	struct thread thread;
	addr_t parked; /* nonzero for a VM thread that has no OS thread */
	bool gone;     /* set by whoever notices; tree_update_threads then drops it */

	/* The sampler's notes. */
	struct task_activity activity;
	bool runnable;
	int64_t active_at;
	int64_t unsampled_ns; /* CPU time that no sample stands for yet */
	int64_t stretch_ns;   /* CPU time since the last tick, if it came in one piece */
	struct on_cpu on_cpu;
	struct waking waking;
	struct recorded last;
	bool last_is_current;
	int64_t counted_ticks, counted_ns; /* the sampler's, when `last` was last counted */
};

struct tree_process {
	struct target target;
	char name[64];
	int task_directory;
	size_t listed; /* threads at the last listing, zombies included */
	bool gone;
	int refusals;                      /* in a row */
	VEC(struct tree_thread *) threads; /* by id */
	VEC(struct tree_thread *) parked;
	bool parked_stale; /* some thread has run since they were listed */
};

struct tree {
	struct catalog *catalog;
	struct access access;
	VEC(struct tree_process *) processes;

	/* For following descendants. */
	bool follows;
	pid_t adopter, excluded; /* lspy, if its children count; and the one that does not */
	int loadavg;
	pid_t scanned, newest; /* the kernel's last pid, two looks ago and at the last one */
	int64_t listed_at;
	pid_t listed_newest;
};

bool tree_init(struct tree *tree, struct catalog *catalog, struct err *err);
void tree_deinit(struct tree *tree);

/* Checks access, reads the process and analyses its binaries. */
bool tree_attach(struct tree *tree, pid_t pid, bool will_stop, struct err *err);

/* Adds the present descendants, and lets tree_discover find future ones. */
void tree_follow(struct tree *tree, pid_t adopter, pid_t excluded);
void tree_discover(struct tree *tree);

/* Drops threads that are gone and adds new ones.  Quick if nothing changed.
 * `counted` is their number by a fresh /proc stat, or 0 if none was read. */
void tree_update_threads(struct tree_process *process, size_t counted);
void tree_drop_gone(struct tree *tree);

struct tree_thread *tree_thread_create(pid_t pid, pid_t tid);
void tree_thread_destroy(struct tree_thread *thread);

/* Between tree.c and descendants.c. */
struct tree_process *tree_find(const struct tree *tree, pid_t pid);
struct tree_process *tree_add(struct tree *tree, pid_t pid);
