#include "remote/process/task.h"

#include <errno.h>
#include <string.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/guard.h"
#include "remote/process/kernel.h"

void task_raise_file_limit(void)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_NOFILE, &limit)) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

void task_init(struct task *task, pid_t pid, pid_t tid)
{
	*task = (struct task){ .pid = pid, .tid = tid };
	task->stat_fd = task->schedstat_fd = task->sched_fd = -1;
	task->syscall_fd = task->statm_fd = -1;
}

void task_deinit(struct task *task)
{
	close_guard(&task->stat_fd);
	close_guard(&task->schedstat_fd);
	close_guard(&task->sched_fd);
	close_guard(&task->syscall_fd);
	close_guard(&task->statm_fd);
}

static bool read_file(const struct task *task, int *kept, const char *name, char *text, size_t size)
{
	if (*kept >= 0)
		return proc_reread(*kept, text, size);

	AUTO(close) int fd = proc_open("%d/task/%d/%s", task->pid, task->tid, name);
	if (fd < 0 || !proc_reread(fd, text, size))
		return false;
	if (proc_may_keep(fd)) {
		*kept = fd;
		fd = -1;
	}
	return true;
}

bool task_read_stat(struct task *task, struct proc_stat *stat)
{
	char text[1024];

	if (!read_file(task, &task->stat_fd, "stat", text, sizeof text) ||
	    !proc_parse_stat(text, stat))
		return false;
	proc_complete_stat(task->tid, stat);
	if (!task->start_time)
		task->start_time = stat->start_time;
	return stat->start_time == task->start_time && stat->state != 'Z' && stat->state != 'X';
}

static uint64_t count_switches(const struct task *task)
{
	AUTO(free) char *status = proc_read_file("%d/task/%d/status", task->pid, task->tid);

	if (!status)
		return 0;
	return strtoull(proc_status_field(status, "voluntary_ctxt_switches"), NULL, 10) +
	       strtoull(proc_status_field(status, "nonvoluntary_ctxt_switches"), NULL, 10);
}

/* For kernels without scheduler statistics.  Their CPU times move only every 10 ms, so a thread
 * that is running counts as having moved at each look. */
static bool estimate_activity(struct task *task, struct task_activity *activity)
{
	uint64_t switches = kernel_has(KERNEL_SWITCH_COUNTS) ? count_switches(task) : 0;
	struct proc_stat stat;

	if (!task_read_stat(task, &stat))
		return false;
	if (stat.state == 'R')
		task->times_seen_running++;

	/* It counts once more when it is next seen asleep. */
	uint64_t state_changes = 2 * task->times_seen_running - (stat.state == 'R' ? 1 : 0);
	*activity =
		(struct task_activity){ .run_ns = stat.cpu_ns, .slices = switches + state_changes };
	return true;
}

bool task_read_activity(struct task *task, struct task_activity *activity)
{
	char text[96], *next = text;

	if (!kernel_has(KERNEL_SCHEDSTAT))
		return estimate_activity(task, activity);
	if (!read_file(task, &task->schedstat_fd, "schedstat", text, sizeof text) ||
	    !strchr(text, ' '))
		return estimate_activity(task, activity);
	activity->run_ns = strtoll(next, &next, 10);
	activity->queued_ns = strtoll(next, &next, 10);
	activity->slices = strtoull(next, &next, 10);
	return true;
}

uint64_t task_read_resident(struct task *task)
{
	char text[160], *after_first;

	if (!read_file(task, &task->statm_fd, "statm", text, sizeof text))
		return 0;
	strtoull(text, &after_first, 10);
	return strtoull(after_first, NULL, 10) * (uint64_t)getpagesize();
}

/* Lines of "key   :   value". */
static const char *sched_field(const char *text, const char *key)
{
	const char *line = strstr(text, key), *colon = line ? strchr(line, ':') : NULL;

	return colon ? colon + 1 : NULL;
}

/* Milliseconds with six decimals. */
static int64_t parse_sched_time(const char *text)
{
	char *fraction;
	int64_t ns = strtoll(text, &fraction, 10) * NS_PER_MS;

	return ns + (*fraction == '.' ? strtoll(fraction + 1, NULL, 10) : 0);
}

bool task_read_switches(struct task *task, struct task_switches *switches)
{
	char text[4096];

	if (!read_file(task, &task->sched_fd, "sched", text, sizeof text))
		return false;

	const char *count = sched_field(text, "\nnr_switches ");
	const char *start = sched_field(text, "\nse.exec_start ");
	const char *run = sched_field(text, "\nse.sum_exec_runtime ");
	if (!count || !start || !run)
		return false;
	switches->count = strtoull(count, NULL, 10);
	switches->last_ran = parse_sched_time(start);
	switches->run_ns = parse_sched_time(run);
	return true;
}

static uint64_t signal_set(const char *status, const char *key)
{
	return strtoull(proc_status_field(status, key), NULL, 16);
}

bool task_read_signals(pid_t tid, struct task_signals *signals)
{
	AUTO(free) char *status = proc_read_file("%d/status", tid);

	if (!status)
		return false;

	uint64_t pending = signal_set(status, "SigPnd") | signal_set(status, "ShdPnd");
	signals->caught = signal_set(status, "SigCgt");
	signals->ignored = signal_set(status, "SigIgn");
	signals->due = pending & ~signal_set(status, "SigBlk");
	return true;
}

bool task_read_syscall(struct task *task, struct proc_syscall *call)
{
	/* Most threads of a large pool are asked only once, and would use up our descriptors. */
	AUTO(close) int for_once = -1;
	int *kept = task->has_shown_syscall ? &task->syscall_fd : &for_once;
	char text[256];

	if (!read_file(task, kept, "syscall", text, sizeof text))
		return false;
	task->has_shown_syscall = true;
	errno = 0;
	return proc_parse_syscall(text, call);
}
