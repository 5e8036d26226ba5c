#include "src/sampling/reaped.h"

#include <sys/resource.h>

#include "base/clock.h"

static int64_t nanoseconds(struct timeval time)
{
	return time.tv_sec * NS_PER_SECOND + time.tv_usec * NS_PER_US;
}

static int64_t reaped_by_lspy_ns(const struct tree *tree)
{
	struct rusage usage = { 0 };

	if (tree->adopter)
		getrusage(RUSAGE_CHILDREN, &usage);
	return nanoseconds(usage.ru_utime) + nanoseconds(usage.ru_stime);
}

void reaped_note_stat(struct tree *tree, struct tree_process *process, const struct proc_stat *stat)
{
	struct family *family = &process->family;

	if (!tree->follows)
		return;
	if (stat->reaped_ns > family->reaped_ns) {
		tree->reaped_ns += stat->reaped_ns - family->reaped_ns;
		family->reaped_ns = stat->reaped_ns;
	}
	if (stat->parent != family->parent) {
		family->parent = stat->parent;
		family->has_watched_parent =
			stat->parent == tree->adopter || tree_find(tree, stat->parent);
	}
}

void reaped_skip_past(struct tree *tree, struct tree_process *process)
{
	struct proc_stat stat;

	if (!tree->follows || !proc_read_stat(process->target.pid, &stat))
		return;
	process->family.reaped_ns = stat.reaped_ns;
	reaped_note_stat(tree, process, &stat);
}

void reaped_start(struct tree *tree)
{
	tree->reaped_ns = -tree->first_zombies_ns - reaped_by_lspy_ns(tree);
}

void reaped_note_end(struct tree *tree, struct tree_process *process)
{
	struct family *family = &process->family;

	if (family->has_watched_parent)
		tree->reaped_ns -= policy_accounted_ns(&process->policy) + family->reaped_ns;
	family->has_watched_parent = false;
}

int64_t reaped_unsampled_ns(const struct tree *tree)
{
	return tree->follows ? tree->reaped_ns + reaped_by_lspy_ns(tree) : 0;
}

int64_t reaped_settle(struct tree *tree, struct recorder *recorder, int64_t now)
{
	int64_t ns = reaped_unsampled_ns(tree);

	/* This little is within the error of the kernel's clocks. */
	if (ns <= OBSERVATION_LAG_NS)
		return 0;
	recorder_emit_marker(recorder, tree->root.pid, tree->root.name, MARKER_UNSAMPLED_PROCESSES,
			     now, ns);
	tree->reaped_ns -= ns;
	return ns;
}
