#include "src/sampling/tree.h"

#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "remote/process/kernel.h"

static void tree_thread_destroy(struct tree_thread *thread)
{
	thread_deinit(&thread->thread);
	thread_policy_deinit(&thread->policy);
	recorded_deinit(&thread->recorded);
	thread_lane_deinit(&thread->requests);
	free(thread);
}

static int compare_threads(const void *left, const void *right)
{
	return (*(struct tree_thread *const *)left)->thread.task.tid -
	       (*(struct tree_thread *const *)right)->thread.task.tid;
}

static int compare_to_thread(const void *tid, const void *item)
{
	return *(const pid_t *)tid - (*(struct tree_thread *const *)item)->thread.task.tid;
}

struct tree_thread *tree_find_thread(const struct tree_process *process, pid_t tid)
{
	struct tree_thread **found = VEC_SEARCH(process->threads, &tid, compare_to_thread);

	return found ? *found : NULL;
}

bool tree_thread_has_stayed(const struct tree_thread *thread, int64_t now)
{
	const struct thread_policy *policy = &thread->policy;

	return !thread->gone && policy->last.now_ns == now && policy->sampled_at != now &&
	       !policy->has_moved;
}

static bool drop_gone_threads(struct tree_process *process)
{
	size_t before = process->threads.count;

	process->threads.count = 0;
	for (size_t i = 0; i < before; i++) {
		struct tree_thread *thread = process->threads.items[i];

		if (thread->gone)
			tree_thread_destroy(thread);
		else
			*VEC_PUSH(process->threads) = thread;
	}
	return process->threads.count != before;
}

static void add_new_threads(struct tree_process *process, const struct id_list *list)
{
	size_t known = process->threads.count, next = 0;
	struct proc_stat stat;

	for (size_t i = 0; i < list->ids.count; i++) {
		pid_t tid = list->ids.items[i];

		while (next < known && process->threads.items[next]->thread.task.tid < tid)
			next++;
		if (next < known && process->threads.items[next]->thread.task.tid == tid)
			continue;

		struct tree_thread *thread = xcalloc(1, sizeof *thread);
		thread_init(&thread->thread, process->target.pid, tid);
		if (task_read_stat(&thread->thread.task, &stat))
			*VEC_PUSH(process->threads) = thread;
		else
			tree_thread_destroy(thread);
	}
	if (process->threads.count > known)
		VEC_SORT(process->threads, compare_threads);
}

/* An open directory belongs to this very process, and is empty once its id is free for reuse.
 * One that is opened anew may be another's. */
static int reopen_task_directory(const struct tree_process *process)
{
	struct proc_stat stat;
	bool is_there = proc_read_stat(process->target.pid, &stat);

	if (!is_there || stat.start_time != process->start_time)
		return -1;
	return proc_open("%d/task", process->target.pid);
}

static size_t count_threads(const struct tree_process *process)
{
	enum {
		OWN_LINKS = 2
	};
	struct stat directory;
	int failed = fstat(process->task_directory, &directory);

	return failed ? 0 : directory.st_nlink - OWN_LINKS;
}

void tree_update_threads(struct tree_process *process, size_t counted)
{
	struct id_list list = { 0 };
	struct proc_stat leader;

	if (!counted)
		counted = count_threads(process);
	if (!drop_gone_threads(process) && process->threads.count && counted == process->listed)
		return;

	AUTO(close)
	int for_once = process->task_directory < 0 ? reopen_task_directory(process) : -1;
	proc_list_ids(MAX(process->task_directory, for_once), &list);
	add_new_threads(process, &list);
	process->listed = list.ids.count;
	free(list.ids.items);

	/* While a thread takes the leader's place in an exec, it can be missed for a moment. */
	if (!process->threads.count)
		process->gone = !process->listed || !proc_read_stat(process->target.pid, &leader) ||
				(leader.state == 'Z' && leader.threads <= 1);
}

static void destroy_process(struct tree_process *process)
{
	for (size_t i = 0; i < process->threads.count; i++)
		tree_thread_destroy(process->threads.items[i]);
	free(process->threads.items);
	process_tasks_deinit(&process->tasks);
	process_lane_deinit(&process->requests);
	unsampled_deinit(&process->policy.unsampled);
	target_deinit(&process->target);
	close_guard(&process->task_directory);
	free(process);
}

struct tree_process *tree_find(const struct tree *tree, pid_t pid)
{
	for (size_t i = 0; i < tree->processes.count; i++)
		if (tree->processes.items[i]->target.pid == pid)
			return tree->processes.items[i];
	return NULL;
}

/* One that cannot be read yet is kept, since a new worker is often undumpable for a moment. */
struct tree_process *tree_add(struct tree *tree, pid_t pid)
{
	struct tree_process *process = xcalloc(1, sizeof *process);
	struct proc_stat stat = { 0 };

	process->task_directory = proc_open("%d/task", pid);
	if (!proc_may_keep(process->task_directory)) {
		close_guard(&process->task_directory);
		process->task_directory = -1;
	}
	proc_read_stat(pid, &stat);
	memcpy(process->name, stat.name, sizeof process->name);
	process->start_time = stat.start_time;
	if (!tree->root.pid) {
		tree->root = (struct tree_root){ pid, stat.parent, .start_time = stat.start_time };
		memcpy(tree->root.name, stat.name, sizeof tree->root.name);
	}
	target_init_live(&process->target, tree->catalog, pid, access_live_thread(pid),
			 !kernel_has(KERNEL_VM_READV));
	if (process->target.names.name[0])
		memcpy(process->name, process->target.names.name, sizeof process->name);
	tree_update_threads(process, 0);
	return *VEC_PUSH(tree->processes) = process;
}

bool tree_attach(struct tree *tree, pid_t pid, bool will_stop, struct err *err)
{
	if (!access_check(&pid, will_stop, err))
		return false;
	if (!tree_find(tree, pid))
		tree_add(tree, pid);
	return true;
}

void tree_drop_gone(struct tree *tree)
{
	size_t before = tree->processes.count;

	tree->processes.count = 0;
	for (size_t i = 0; i < before; i++) {
		struct tree_process *process = tree->processes.items[i];

		if (process->gone && process->target.pid == tree->root.pid)
			tree->root.stack_start = process->target.space.stack_start;
		if (process->gone)
			destroy_process(process);
		else
			*VEC_PUSH(tree->processes) = process;
	}
}

bool tree_init(struct tree *tree, struct catalog *catalog, struct err *err)
{
	*tree = (struct tree){ .catalog = catalog, .loadavg = -1 };
	kernel_probe();
	return access_check_proc(err);
}

void tree_deinit(struct tree *tree)
{
	for (size_t i = 0; i < tree->processes.count; i++)
		destroy_process(tree->processes.items[i]);
	free(tree->processes.items);
	close_guard(&tree->loadavg);
	free(tree->unread_parents.items);
	name_search_deinit(&tree->search);
}
