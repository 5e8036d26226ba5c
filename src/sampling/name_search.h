/* name_search.h - finding the processes that --name matches, now and later.
 *
 * Nothing tells lspy that a process has called exec or set its title.  So it looks at each new
 * process several times in its first seconds, and goes round all the others, a few at each tick. */
#pragma once

#include "base/budget.h"
#include "formats/slice/patterns.h"
#include "remote/process/procfs.h"

struct tree;

enum launcher_kind {
	LAUNCHER_UNEXAMINED,
	LAUNCHER_PLAIN,
	LAUNCHER_HAS_RUNTIME,
};

/* All zeroes searches for nothing. */
struct name_search {
	const struct patterns *names;
	struct budget budget;

	pid_t newest; /* the kernel's last pid at the last step */
	VEC(struct young_process {
		pid_t pid;
		struct backoff looks;
	})
	young;

	struct id_list round;
	size_t next_in_round;
	int64_t next_round_at;

	/* The shell or sudo that has started lspy, and so on up. */
	VEC(struct launcher {
		pid_t pid;
		char name[64];
		enum launcher_kind kind;
	})
	launchers;
};

/* Adds all that match now to the tree.  `names` must outlive it. */
void name_search_start(struct tree *tree, const struct patterns *names);

/* A short stretch of the search. */
void name_search_step(struct tree *tree);

void name_search_deinit(struct name_search *search);
