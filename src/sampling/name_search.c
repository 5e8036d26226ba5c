#include "src/sampling/name_search.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "remote/presence.h"
#include "src/sampling/tree.h"

/* Of one CPU.  With thousands of processes, a round takes some seconds. */
#define SEARCH_BUDGET ((struct budget){ .share = 0.01, .burst_ns = 5 * NS_PER_MS })

#define ROUND_EVERY_NS (250 * NS_PER_MS)
#define YOUNG_LOOKS ((struct backoff_rule){ 10 * NS_PER_MS, 2, NS_PER_SECOND })

enum {
	LOOKS_IN_A_STEP = 32,
	YOUNG_MAX = 256,
	LAUNCHERS_MAX = 64,
};

static bool matches(const struct patterns *names, pid_t pid, const struct proc_stat *stat)
{
	struct program_identity identity;

	program_identify(&identity, pid, stat->name);
	return patterns_match(names, stat->name) || patterns_match(names, identity.file) ||
	       patterns_match(names, identity.title) || patterns_match(names, identity.whole_title);
}

/* A server that starts lspy is no mere launcher, nor is a shell that has since exec'd one. */
static bool is_launcher(struct name_search *search, pid_t pid, const struct proc_stat *stat)
{
	for (size_t i = 0; i < search->launchers.count; i++) {
		struct launcher *launcher = &search->launchers.items[i];

		if (launcher->pid != pid || strcmp(launcher->name, stat->name) != 0)
			continue;
		if (launcher->kind == LAUNCHER_UNEXAMINED) {
			AUTO(presence_cache) struct presence_cache cache;

			presence_cache_init(&cache);
			launcher->kind = presence_of(&cache, pid).runtime ? LAUNCHER_HAS_RUNTIME
									  : LAUNCHER_PLAIN;
		}
		return launcher->kind == LAUNCHER_PLAIN;
	}
	return false;
}

/* A fork has its parent's title until it calls exec, after which it may be any program. */
static void check_member(struct tree *tree, struct tree_process *member)
{
	pid_t pid = member->target.pid;
	struct proc_stat stat;

	if (tree->follows || !member->matched_generation ||
	    member->matched_generation == member->target.generation || !proc_read_stat(pid, &stat))
		return;
	member->matched_generation = member->target.generation;
	member->gone |= !matches(tree->search.names, pid, &stat);
}

/* False if there is no such process, or no need to look at it again. */
static bool look(struct tree *tree, pid_t pid, bool is_young)
{
	struct tree_process *member = tree_find(tree, pid);
	struct proc_stat stat;
	struct err err;

	if (member) {
		check_member(tree, member);
		return true;
	}
	if (!tree_may_add(pid, &stat) || stat.is_kernel)
		return false;
	if (!matches(tree->search.names, pid, &stat) || is_launcher(&tree->search, pid, &stat))
		return true;
	if (access_check(&pid, tree->will_stop, &err)) {
		member = tree_add(tree, pid);
		member->matched_generation = member->target.generation;
	} else if (err.kind != ERR_NO_PROCESS && !is_young) {
		/* Not a new worker, which is often unreadable for a moment while it changes its
		 * user. */
		tree_leave_out(tree, pid, &err);
	}
	return true;
}

static bool is_young(const struct name_search *search, pid_t pid)
{
	for (size_t i = 0; i < search->young.count; i++)
		if (search->young.items[i].pid == pid)
			return true;
	return false;
}

static void begin_round(struct name_search *search)
{
	AUTO(close) int directory = proc_open(".");

	proc_list_ids(directory, &search->round);
	search->next_in_round = 0;
	search->next_round_at = clock_now() + ROUND_EVERY_NS;
}

static void go_round(struct tree *tree, size_t looks)
{
	struct name_search *search = &tree->search;

	for (; looks && search->next_in_round < search->round.ids.count; looks--) {
		pid_t pid = search->round.ids.items[search->next_in_round++];

		if (!is_young(search, pid))
			look(tree, pid, false);
	}
}

/* Those that find no room here are found by a round. */
static void note_new_ids(struct tree *tree)
{
	struct name_search *search = &tree->search;
	pid_t newest = tree_newest_id(tree);

	for (pid_t pid = MAX(search->newest, newest - YOUNG_MAX) + 1;
	     pid <= newest && search->young.count < YOUNG_MAX; pid++)
		*VEC_PUSH(search->young) = (struct young_process){ .pid = pid };
	search->newest = newest;
}

static void look_at_young(struct tree *tree, int64_t now)
{
	struct name_search *search = &tree->search;
	size_t before = search->young.count, looks = 0;

	search->young.count = 0;
	for (size_t i = 0; i < before; i++) {
		struct young_process young = search->young.items[i];

		if (backoff_is_due(&young.looks, now) && looks++ < LOOKS_IN_A_STEP) {
			/* An id is taken a moment before its process appears. */
			bool is_first_look = !young.looks.interval;
			bool is_there = look(tree, young.pid, true);

			backoff_postpone(&young.looks, YOUNG_LOOKS, now);
			if ((!is_there && !is_first_look) ||
			    young.looks.interval >= YOUNG_LOOKS.growth_end_ns)
				continue;
		}
		search->young.items[search->young.count++] = young;
	}
}

void name_search_step(struct tree *tree)
{
	struct name_search *search = &tree->search;
	size_t known = tree->processes.count;
	int64_t now = clock_now();

	if (!search->names || !budget_allows(&search->budget, now))
		return;

	int64_t used_ns = clock_read(CLOCK_THREAD_CPUTIME_ID);
	if (search->next_in_round == search->round.ids.count && now >= search->next_round_at)
		begin_round(search);
	note_new_ids(tree);
	look_at_young(tree, now);
	go_round(tree, LOOKS_IN_A_STEP);

	/* The time to read a new process's binaries is not the search's. */
	if (tree->processes.count == known)
		budget_spend(&search->budget, clock_now(),
			     clock_read(CLOCK_THREAD_CPUTIME_ID) - used_ns);
}

static void list_launchers(struct name_search *search)
{
	struct proc_stat stat;

	for (pid_t pid = getppid();
	     search->launchers.count < LAUNCHERS_MAX && pid > 0 && proc_read_stat(pid, &stat);
	     pid = stat.parent) {
		struct launcher *launcher = VEC_PUSH(search->launchers);

		*launcher = (struct launcher){ .pid = pid };
		memcpy(launcher->name, stat.name, sizeof launcher->name);
	}
}

void name_search_start(struct tree *tree, const struct patterns *names)
{
	struct name_search *search = &tree->search;

	*search = (struct name_search){ names, SEARCH_BUDGET, .newest = tree_newest_id(tree) };
	list_launchers(search);
	begin_round(search);
	go_round(tree, SIZE_MAX);
}

void name_search_deinit(struct name_search *search)
{
	free(search->young.items);
	free(search->round.ids.items);
	free(search->launchers.items);
}
