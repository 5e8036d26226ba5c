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
	struct kinship *kinship = &process->kinship;

	if (!tree->follows)
		return;
	if (stat->reaped_ns > kinship->reaped_ns) {
		tree->reaped_ns += stat->reaped_ns - kinship->reaped_ns;
		kinship->reaped_ns = stat->reaped_ns;
	}
	if (stat->parent != kinship->parent) {
		kinship->parent = stat->parent;
		kinship->has_watched_parent =
			stat->parent == tree->adopter || tree_find(tree, stat->parent);
	}
}

void reaped_start(struct tree *tree)
{
	struct proc_stat stat;

	for (size_t i = 0; tree->follows && i < tree->processes.count; i++) {
		struct tree_process *process = tree->processes.items[i];

		if (proc_read_stat(process->target.pid, &stat))
			reaped_note_stat(tree, process, &stat);
	}
	tree->reaped_ns = -tree->first_zombies_ns - reaped_by_lspy_ns(tree);
}

void reaped_note_end(struct tree *tree, struct tree_process *process)
{
	struct kinship *kinship = &process->kinship;

	if (kinship->has_watched_parent)
		tree->reaped_ns -= uncaught_accounted_ns(&process->uncaught) + kinship->reaped_ns;
	kinship->has_watched_parent = false;
}

int64_t reaped_unsampled_ns(const struct tree *tree)
{
	return tree->follows ? tree->reaped_ns + reaped_by_lspy_ns(tree) : 0;
}

void reaped_settle(struct tree *tree, struct ledger *ledger)
{
	const struct target root = { .pid = tree->root.pid };
	const struct sample_origin origin = { &root, .name = tree->root.name };
	int64_t ns = uncaught_mark(ledger, &origin, UNSAMPLED_PROCESSES, reaped_unsampled_ns(tree));

	tree->reaped_ns -= ns;
	ledger->unsampled_processes_ns += ns;
}
