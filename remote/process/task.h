/* task.h - watching one thread through /proc, without disturbing it.
 *
 * Its files stay open, which is quicker and ties them to this very thread:
 * once it is gone they fail, whoever gets its id next. */
#pragma once

#include "base/clock.h"
#include "remote/process/procfs.h"

struct task {
	pid_t pid, tid;
	uint64_t start_time;
	int stat_fd, schedstat_fd, sched_fd, syscall_fd, statm_fd;
	bool has_shown_syscall;
	uint64_t times_seen_running; /* stands in for counts that the kernel lacks */
};

/* Changes whenever the thread gets a CPU, and at the kernel's tick while it has one.
 * But unless kernel_shows_every_run(), a short run between two looks can go unnoticed. */
struct task_activity {
	int64_t run_ns;
	uint64_t slices;
	int64_t queued_ns; /* spent waiting for a CPU; a wait counts once it is over */
};

static inline bool task_activity_equal(const struct task_activity *a, const struct task_activity *b)
{
	return a->run_ns == b->run_ns && a->slices == b->slices;
}

/* Lets tasks keep as many files open as the hard limit allows. */
void task_raise_file_limit(void);

void task_init(struct task *task, pid_t pid, pid_t tid);
void task_deinit(struct task *task);

/* False once the thread is gone. */
bool task_read_stat(struct task *task, struct proc_stat *stat);
bool task_read_activity(struct task *task, struct task_activity *activity);

/* Its process's resident bytes; 0 once it is gone. */
uint64_t task_read_resident(struct task *task);

struct task_switches {
	uint64_t count;   /* how often it has left a CPU */
	int64_t last_ran; /* by a clock of that CPU's own */
	int64_t run_ns;   /* up to that moment */
};

/* False also on kernels that lack the file. */
bool task_read_switches(struct task *task, struct task_switches *switches);

/* A bit for each signal, from signal 1. */
struct task_signals {
	uint64_t caught, ignored;
	uint64_t due; /* pending for the thread or its process, and not blocked */
};

bool task_read_signals(pid_t tid, struct task_signals *signals);

/* False if the thread is running (errno is 0) or the file is closed to us. */
bool task_read_syscall(struct task *task, struct proc_syscall *call);
