#include "remote/sample/merge.h"

static int compare_runs(const void *left, const void *right)
{
	const struct script_run *a = *(const struct script_run *const *)left;
	const struct script_run *b = *(const struct script_run *const *)right;

	if (a->anchor != b->anchor)
		return a->anchor < b->anchor ? -1 : 1;
	return (a > b) - (a < b);
}

/* The runs from leaf to root.  One VM adds them in that order already. */
static const struct script_run **order_runs(const struct walk *walk)
{
	const struct script_run **runs = xcalloc(walk->runs.count, sizeof(struct script_run *));
	bool sorted = true;

	for (size_t i = 0; i < walk->runs.count; i++) {
		runs[i] = &walk->runs.items[i];
		sorted = sorted && (!i || runs[i - 1]->anchor <= runs[i]->anchor);
	}
	if (!sorted)
		qsort(runs, walk->runs.count, sizeof(struct script_run *), compare_runs);
	return runs;
}

void merge(const struct walk *walk, struct merged *merged)
{
	AUTO(free) const struct script_run **runs = order_runs(walk);
	size_t native = 0, script_end = 0;
	bool lost = false;

	merged->frames.count = 0;
	VEC_RESERVE(merged->frames, walk->native.count + walk->script.count);
	for (size_t i = 0; i <= walk->runs.count; i++) {
		const struct script_run *run = i < walk->runs.count ? runs[i] : NULL;

		for (; native < walk->native.count && (!run || native < run->anchor); native++)
			*VEC_PUSH(merged->frames) = (struct merged_frame){ (uint32_t)native, NULL };
		if (!run || !run->count)
			continue;
		for (size_t frame = run->first; frame < run->first + run->count; frame++)
			*VEC_PUSH(merged->frames) = (struct merged_frame){ (uint32_t)frame, run };
		script_end = merged->frames.count;
		lost = lost || run->anchor == ANCHOR_LOST;
	}

	if (walk->script_status != WALK_OK && script_end)
		merged->frames.count = script_end;
	merged->status = walk->native_status ? walk->native_status : walk->script_status;
	if (merged->status == WALK_OK && lost)
		merged->status = WALK_MERGE_FAILED;
}
