#include "src/sampling/selection.h"

bool selection_start(struct tree *tree, const struct sample_options *options, bool will_stop,
		     struct err *err)
{
	tree->will_stop = will_stop;
	tree->follows = options->subprocesses;
	for (size_t i = 0; i < options->pids.count; i++) {
		pid_t pid = options->pids.items[i];

		if (tree_attach(tree, pid, will_stop, err))
			continue;
		/* nginx's master is root's, but the user of its workers may read those. */
		if (err->kind != ERR_DENIED || !options->subprocesses)
			return false;
		tree_leave_out(tree, pid, err);
	}
	if (options->names.all.count)
		name_search_start(tree, &options->names);
	if (options->subprocesses)
		tree_follow(tree, 0);
	return true;
}

bool selection_check(struct tree *tree, struct err *err)
{
	bool has_refusal = *tree->refusal.cause;

	for (size_t i = 0; i < tree->processes.count; i++) {
		pid_t pid = tree->processes.items[i]->target.pid;

		if (!has_refusal || access_check(&pid, tree->will_stop, err))
			return true;
	}
	if (has_refusal) {
		*err = tree->refusal;
		return false;
	}
	err_set_kind(err, ERR_NO_PROCESS, "no process matches --name '%s'",
		     tree->search.names->all.items[0].text);
	return err_hint(err, "`lspy ps` lists the processes and their titles");
}

bool selection_take(struct tree *tree, const struct sample_options *options, bool will_stop,
		    struct err *err)
{
	if (!selection_start(tree, options, will_stop, err))
		return false;
	if (selection_check(tree, err))
		return true;
	/* The error says the same. */
	notices_withdraw(&tree->catalog->notices, tree->refusal_notice);
	return false;
}
