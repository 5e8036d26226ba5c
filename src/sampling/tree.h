/* tree.h - the processes being profiled, and their threads, as they come and go. */
#pragma once

#include "remote/observe/observer.h"
#include "remote/process/access.h"
#include "src/policy/policy.h"
#include "src/sampling/gauges.h"
#include "src/sampling/lanes.h"
#include "src/sampling/name_search.h"
#include "src/sampling/tasks.h"

struct tree_thread {
	struct thread thread;
	bool gone;             /* set by whoever notices; tree_update_threads then drops it */
	int64_t considered_in; /* the number of the last such tick */
	struct observer observer;
	struct thread_policy policy;
	struct recorded recorded;
	struct lock_wait lock_wait; /* as of that stack */
	struct thread_lane requests;
};

struct tree_process {
	struct target target;
	char name[64];
	uint64_t start_time;
	int task_directory; /* -1 if lspy is short of files */
	size_t listed;      /* threads at the last listing, zombies included */
	bool gone;
	bool has_past; /* It ran before it joined; the sampler must leave that time out. */
	uint64_t
		matched_generation; /* of its target, when --name matched it; 0 if that never did */
	int refusals;               /* in a row */
	VEC(struct tree_thread *) threads; /* by id */
	struct process_tasks tasks;
	struct process_lane requests;
	struct process_policy policy;
	struct gauges gauges;

	/* What polling has shown in this tick. */
	bool has_run, has_new_stack;
	size_t counted_threads; /* 0 unless a thread's stat was read */

	/* With -s, by its last stat. */
	struct family {
		pid_t parent;
		bool has_watched_parent;
		int64_t reaped_ns;
	} family;
};

struct tree {
	struct catalog *catalog;
	VEC(struct tree_process *) processes;

	/* The first process, which may be gone. */
	struct tree_root {
		pid_t pid, parent;
		char name[64];
		uint64_t start_time;
		addr_t stack_start; /* of its last program; set when it is dropped */
	} root;

	struct name_search search;
	bool will_stop;

	/* Why the first process that was left out cannot be read.  Its cause is empty until then.
	 */
	struct err refusal;
	const char *refusal_notice;

	/* For following descendants. */
	bool follows;
	VEC(struct unread_parent {
		pid_t pid;
		uint64_t start_time;
	})
	unread_parents;
	pid_t adopter; /* lspy, if its children count */
	int loadavg;
	pid_t scanned, newest; /* the kernel's last pid, two looks ago and at the last one */
	struct budget listing; /* of all processes */
	pid_t listed_newest;
	int64_t reaped_ns;        /* the running balance of reaped.c */
	int64_t first_zombies_ns; /* of children that had ended when lspy came */
};

bool tree_init(struct tree *tree, struct catalog *catalog, struct err *err);
void tree_deinit(struct tree *tree);

/* Checks access, reads the process and analyses its binaries. */
bool tree_attach(struct tree *tree, pid_t pid, bool will_stop, struct err *err);

/* Tells the user that a process cannot be read.  Where descendants are followed, its own are. */
void tree_leave_out(struct tree *tree, pid_t pid, const struct err *refusal);

/* Adds the present descendants, and lets tree_discover find future ones. */
void tree_follow(struct tree *tree, pid_t adopter);

/* Adds new descendants, and what --name has come to match. */
void tree_discover(struct tree *tree);

/* Whether it has processes, or may get some: by --name, or from a parent that was left out. */
bool tree_is_alive(const struct tree *tree);

/* For a first process that has ended: whether a fork of it lives on, as a daemon does. */
bool tree_root_left_daemon(const struct tree *tree);

/* Drops threads that are gone and adds new ones.  Quick if nothing changed.
 * `counted` is their number by a fresh /proc stat, or 0 if none was read. */
void tree_update_threads(struct tree_process *process, size_t counted);
void tree_drop_gone(struct tree *tree);

/* NULL if it has none with that id. */
struct tree_thread *tree_find_thread(const struct tree_process *process, pid_t tid);

/* Whether the tick at `now` has shown that the thread still stands where an earlier one found it.
 */
bool tree_thread_has_stayed(const struct tree_thread *thread, int64_t now);

/* Between tree.c, descendants.c and name_search.c. */
struct tree_process *tree_find(const struct tree *tree, pid_t pid);
struct tree_process *tree_add(struct tree *tree, pid_t pid);

/* Reads its stat.  False for lspy and its helpers, a thread, a zombie, and what does not exist. */
bool tree_may_add(pid_t pid, struct proc_stat *stat);

/* The id that the kernel gave out last; 0 if it does not say. */
pid_t tree_newest_id(struct tree *tree);
