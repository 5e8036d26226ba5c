/* descendants.c - finding new children without tracing their parents.
 *
 * The kernel hands out ids in order and shows the last one in /proc/loadavg,
 * so one read tells whether anything has forked, and which ids to look at. */
#include "base/clock.h"
#include "remote/process/kernel.h"
#include "remote/process/sentinel.h"
#include "src/child/helper.h"
#include "src/sampling/tree.h"

enum {
	NEW_IDS_MAX = 256
};

/* Listing all of /proc is too slow for every tick.  Where the kernel shows its last id, a listing
 * is only the safety net, and is charged so much that there is one every two seconds. */
#define LISTING_SHARE 0.02
#define SAFETY_NET_COST_NS (40 * NS_PER_MS)

pid_t tree_newest_id(struct tree *tree)
{
	char text[128];

	if (tree->loadavg < 0)
		tree->loadavg = proc_open("loadavg");
	return proc_reread(tree->loadavg, text, sizeof text) ? proc_parse_last_pid(text) : 0;
}

/* A daemon's parent may be gone before we look, but a fork keeps its randomised
 * stack address.  A sibling has it too, and so does the sibling's living parent. */
static bool is_orphan_with_stack(const struct proc_stat *stat, addr_t stack_start)
{
	struct proc_stat parent;

	if (!stack_start || stat->stack_start != stack_start)
		return false;

	bool has_parent = proc_read_stat(stat->parent, &parent);
	return has_parent && parent.stack_start != stack_start;
}

static bool is_orphan_of_member(const struct tree *tree, const struct proc_stat *stat)
{
	for (size_t i = 0; i < tree->processes.count; i++)
		if (is_orphan_with_stack(stat, tree->processes.items[i]->target.space.stack_start))
			return true;
	return false;
}

static bool is_zombie(const struct proc_stat *stat)
{
	return stat->state == 'Z' && stat->threads <= 1;
}

bool tree_may_add(pid_t pid, struct proc_stat *stat)
{
	return pid != sentinel_pid() && pid != getpid() && !helper_has_pid(pid) &&
	       proc_read_stat(pid, stat) && !stat->is_thread && !is_zombie(stat);
}

static bool still_runs(const struct unread_parent *parent)
{
	struct proc_stat stat;

	return tree_may_add(parent->pid, &stat) && stat.start_time == parent->start_time;
}

static bool is_unread_parent(const struct tree *tree, pid_t pid)
{
	for (size_t i = 0; i < tree->unread_parents.count; i++)
		if (tree->unread_parents.items[i].pid == pid &&
		    still_runs(&tree->unread_parents.items[i]))
			return true;
	return false;
}

void tree_leave_out(struct tree *tree, pid_t pid, const struct err *refusal)
{
	const char *notice =
		notices_add(&tree->catalog->notices, "%s; it is left out", refusal->cause);
	struct proc_stat stat;

	if (!*tree->refusal.cause) {
		tree->refusal = *refusal;
		tree->refusal_notice = notice;
	}
	if (tree->follows && !is_unread_parent(tree, pid) && tree_may_add(pid, &stat))
		*VEC_PUSH(tree->unread_parents) = (struct unread_parent){ pid, stat.start_time };
}

bool tree_is_alive(const struct tree *tree)
{
	bool is_alive = tree->processes.count || tree->search.names;

	for (size_t i = 0; !is_alive && i < tree->unread_parents.count; i++)
		is_alive = still_runs(&tree->unread_parents.items[i]);
	return is_alive;
}

static bool consider(struct tree *tree, pid_t pid, bool is_new)
{
	struct proc_stat stat;

	if (tree_find(tree, pid) || !tree_may_add(pid, &stat))
		return false;
	if (!(tree->adopter && stat.parent == tree->adopter) && !tree_find(tree, stat.parent) &&
	    !is_unread_parent(tree, stat.parent) && !(is_new && is_orphan_of_member(tree, &stat)))
		return false;
	tree_add(tree, pid);
	return true;
}

/* The caller frees the ids. */
static struct id_list list_processes(void)
{
	AUTO(close) int directory = proc_open(".");
	struct id_list all = { 0 };

	proc_list_ids(directory, &all);
	return all;
}

static void consider_all(struct tree *tree)
{
	size_t known = tree->processes.count;
	int64_t start = clock_now();
	struct id_list all = list_processes();

	/* Ids wrap around, so a child can come before its parent. */
	for (bool again = true; again;) {
		again = false;
		for (size_t i = 0; i < all.ids.count; i++)
			again = consider(tree, all.ids.items[i], false) || again;
	}
	free(all.ids.items);

	/* The time to read a new process's binaries is not the listing's. */
	int64_t measured = tree->processes.count == known ? clock_now() - start : 0;
	int64_t cost = kernel_has(KERNEL_LAST_PID) ? SAFETY_NET_COST_NS : measured;
	budget_spend(&tree->listing, clock_now(), cost);
	tree->listed_newest = tree->newest;
}

static int64_t time_of_zombies(const struct tree *tree)
{
	struct id_list all = list_processes();
	int64_t ns = 0;

	for (size_t i = 0; i < all.ids.count; i++) {
		struct proc_stat stat;
		bool is_there = proc_read_stat(all.ids.items[i], &stat);

		if (is_there && is_zombie(&stat) && tree_find(tree, stat.parent) &&
		    !tree_find(tree, all.ids.items[i]))
			ns += stat.cpu_ns + stat.reaped_ns;
	}
	free(all.ids.items);
	return ns;
}

bool tree_root_left_daemon(const struct tree *tree)
{
	const struct tree_root *root = &tree->root;
	const struct tree_process *kept = tree_find(tree, root->pid);
	addr_t stack_start = kept ? kept->target.space.stack_start : root->stack_start;
	struct id_list all = list_processes();
	bool is_found = false;

	for (size_t i = 0; i < all.ids.count && !is_found; i++) {
		pid_t pid = all.ids.items[i];
		struct proc_stat stat;
		bool is_other =
			pid != root->pid && pid != root->parent && proc_read_stat(pid, &stat);

		is_found = is_other && stat.start_time >= root->start_time &&
			   is_orphan_with_stack(&stat, stack_start);
	}
	free(all.ids.items);
	return is_found;
}

void tree_follow(struct tree *tree, pid_t adopter)
{
	tree->follows = true;
	tree->adopter = adopter;
	tree->listing.share = LISTING_SHARE;
	tree->scanned = tree->newest = tree_newest_id(tree);
	consider_all(tree);
	tree->first_zombies_ns = time_of_zombies(tree);
}

/* A process may come to match long after its start, and have children by then. */
static void discover_by_name(struct tree *tree)
{
	size_t known = tree->processes.count, parents = tree->unread_parents.count;

	name_search_step(tree);
	if (tree->follows &&
	    (tree->processes.count > known || tree->unread_parents.count > parents))
		consider_all(tree);
	for (size_t i = known; i < tree->processes.count; i++)
		tree->processes.items[i]->has_past = true;
}

static void discover_descendants(struct tree *tree)
{
	/* Each id gets two looks: it is taken a moment before its process appears. */
	pid_t from = tree->scanned;
	tree->scanned = tree->newest;
	tree->newest = tree_newest_id(tree);

	bool in_reach = tree->newest >= from && tree->newest - from <= NEW_IDS_MAX;
	for (pid_t pid = from + 1; in_reach && pid <= tree->newest; pid++)
		consider(tree, pid, true);
	if (!in_reach)
		tree->scanned = tree->newest;

	/* Some sandboxes show a constant there, which is then below our own id. */
	bool may_have_forked = tree->newest != tree->listed_newest || tree->newest < getpid();
	if (!in_reach || (may_have_forked && budget_allows(&tree->listing, clock_now())))
		consider_all(tree);
}

void tree_discover(struct tree *tree)
{
	if (tree->follows)
		discover_descendants(tree);
	discover_by_name(tree);
}
