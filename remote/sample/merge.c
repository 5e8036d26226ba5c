#include "remote/sample/merge.h"

static int compare_runs(const void *left, const void *right)
{
	const struct script_run *a = *(const struct script_run *const *)left;
	const struct script_run *b = *(const struct script_run *const *)right;

	if (a->anchor != b->anchor)
		return a->anchor < b->anchor ? -1 : 1;
	return (a > b) - (a < b);
}

/* One VM adds its runs in the right order already. */
static void order_runs(const struct walk *walk, struct merged *merged)
{
	const struct script_run *runs = walk->runs.items;
	bool is_sorted = true;

	merged->runs.count = 0;
	for (size_t i = 0; i < walk->runs.count; i++) {
		*VEC_PUSH(merged->runs) = &runs[i];
		is_sorted = is_sorted && (!i || runs[i - 1].anchor <= runs[i].anchor);
	}
	if (!is_sorted)
		VEC_SORT(merged->runs, compare_runs);
}

void merge(const struct walk *walk, struct merged *merged)
{
	size_t native = 0, script_end = 0;
	bool lost = false;

	order_runs(walk, merged);
	merged->frames.count = 0;
	VEC_RESERVE(merged->frames, walk->native.count + walk->script.count);
	for (size_t i = 0; i <= walk->runs.count; i++) {
		const struct script_run *run = i < walk->runs.count ? merged->runs.items[i] : NULL;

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
