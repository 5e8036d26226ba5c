/* selection.h - filling a tree with the processes that -p, --name and -s ask for. */
#pragma once

#include "src/cli/options.h"
#include "src/sampling/tree.h"

/* Fails for a pid that cannot be used.  With --name or -s it may leave none that can be read. */
bool selection_start(struct tree *tree, const struct sample_options *options, bool will_stop,
		     struct err *err);

/* Whether lspy can read any of the tree's processes.  If not, `err` says why. */
bool selection_check(struct tree *tree, struct err *err);

/* Both, for a command that reads the processes once. */
bool selection_take(struct tree *tree, const struct sample_options *options, bool will_stop,
		    struct err *err);
