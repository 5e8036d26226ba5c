/* reaped.h - with -s, the CPU time of children that ended before lspy had seen it all.
 *
 * When a process reaps a child, the kernel adds the child's whole CPU time to a count of the
 * parent's.  Those counts, less what lspy had seen of the children that it knew, are what it
 * missed. */
#pragma once

#include "src/sampling/tree.h"

/* What has been reaped before now is not part of the profile: by one process, and by lspy. */
void reaped_skip_past(struct tree *tree, struct tree_process *process);
void reaped_start(struct tree *tree);

/* With a fresh stat of any of its threads. */
void reaped_note_stat(struct tree *tree, struct tree_process *process,
		      const struct proc_stat *stat);

/* For a process that has ended.  Only the first call counts. */
void reaped_note_end(struct tree *tree, struct tree_process *process);

/* Below zero while children that lspy knew are waiting to be reaped. */
int64_t reaped_unsampled_ns(const struct tree *tree);

/* Puts that time under its marker, and returns it.  Every process that has been reaped must have
 * been noted. */
int64_t reaped_settle(struct tree *tree, struct recorder *recorder, int64_t now);
