#include "formats/write/flame_picture.h"

#include <math.h>
#include <sys/param.h>

/* A trunk is a run of frames that nearly all of their samples pass through whole. */
#define TRUNK_KEEPS 0.85      /* of its first frame's samples */
#define TRUNK_LEAST_SHARE 0.1 /* of its root */
#define SHARED_BY_ALL 0.98    /* The application's frames are folded only with this share. */
enum {
	TRUNK_LEAST_FRAMES = 8,
	TRUNK_LAST_ROW = 8,    /* in which one may begin */
	TRUNK_SHOWN_FRAMES = 2 /* at the end of the run */
};

/* An inverted graph has a narrow tower for nearly every sample, which would take megabytes. */
enum {
	FRAMES_MAX = 6000,
	DEPTH_MAX = 1000,
};

/* A sample, with its frame at the depth that is being sorted. */
struct entry {
	uint32_t rank; /* of the frame's name, from 1; 0 if the stack has ended */
	uint32_t frame, sample;
};

struct builder {
	struct flame_picture *picture;
	const struct web_model *model;
	struct entry *entries;
	enum web_facet roots[FACETS];
	uint32_t root_count;
};

static struct entry entry_at(const struct builder *builder, uint32_t sample, size_t depth)
{
	const struct web_model *model = builder->model;
	const struct web_stacks *stacks = &model->stacks[VARIANT_ALL];
	size_t start = stacks->starts.items[sample], end = stacks->starts.items[sample + 1];

	if (depth < builder->root_count) {
		const struct web_labels *labels =
			table_at(&model->labels, model->samples.items[sample].labels);
		const char *value = labels->values[builder->roots[depth]];

		return (struct entry){ web_rank(model, value) + 1, 0, sample };
	}
	depth -= builder->root_count;
	if (depth >= end - start)
		return (struct entry){ .sample = sample };

	size_t place = model->view->slice.inverted ? end - 1 - depth : start + depth;
	uint32_t frame = stacks->frames.items[place];
	const char *name = web_function_of(model, frame)->name;
	return (struct entry){ web_rank(model, name) + 1, frame, sample };
}

static int by_name_and_frame(const void *a, const void *b)
{
	const struct entry *left = a, *right = b;

	if (left->rank != right->rank)
		return left->rank < right->rank ? -1 : 1;
	return (left->frame > right->frame) - (left->frame < right->frame);
}

static void sort_by_callee(struct builder *builder, const struct picture_node *node)
{
	struct entry *entries = builder->entries + node->first_entry;
	size_t count = node->end_of_entries - node->first_entry;
	bool is_sorted = true;

	for (size_t i = 0; i < count; i++) {
		entries[i] = entry_at(builder, entries[i].sample, node->depth);
		is_sorted &= !i || by_name_and_frame(&entries[i - 1], &entries[i]) <= 0;
	}
	if (!is_sorted)
		qsort(entries, count, sizeof *entries, by_name_and_frame);
}

/* Gives the node the entries from its first on that have one name, up to `end` at most. */
static void take_entries(const struct builder *builder, struct picture_node *node, size_t end)
{
	const struct entry *entries = builder->entries;
	int64_t of_frame = 0, heaviest = -1;
	size_t i = node->first_entry;

	for (; i < end && entries[i].rank == entries[node->first_entry].rank; i++) {
		int64_t amount = builder->model->samples.items[entries[i].sample].amount;

		if (entries[i].sample >= builder->model->main_samples) {
			node->base += amount;
			amount = 0;
		}
		if (i > node->first_entry && entries[i].frame != entries[i - 1].frame)
			of_frame = 0;
		node->total += amount;
		of_frame += amount;
		if (of_frame > heaviest) {
			heaviest = of_frame;
			node->frame = entries[i].frame;
		}
	}
	node->end_of_entries = i;
}

static void add_callees(struct builder *builder, uint32_t id)
{
	struct flame_picture *picture = builder->picture;
	const struct picture_node caller = picture->nodes.items[id];
	int64_t left = caller.left;

	sort_by_callee(builder, &caller);
	picture->nodes.items[id].first_callee = (uint32_t)picture->nodes.count;
	for (size_t next = caller.first_entry; next < caller.end_of_entries;) {
		uint32_t rank = builder->entries[next].rank;
		struct picture_node node = {
			.parent = id, .depth = caller.depth + 1, .left = left, .first_entry = next
		};

		take_entries(builder, &node, caller.end_of_entries);
		next = node.end_of_entries;
		if (!rank)
			continue;
		left += node.total;
		node.name = builder->model->texts.items[rank - 1];
		node.root_total = node.frame ? caller.root_total : node.total;
		if (node.total >= picture->least_total)
			*VEC_PUSH(picture->nodes) = node;
	}
	picture->nodes.items[id].end_of_callees = (uint32_t)picture->nodes.count;
}

/* The node with which a run from `start` goes on after `node`, or NULL. */
static struct picture_node *next_in_run(const struct builder *builder,
					const struct picture_node *start,
					const struct picture_node *node)
{
	struct picture_node *nodes = builder->picture->nodes.items;

	for (uint32_t id = node->first_callee; id < node->end_of_callees; id++)
		if ((double)nodes[id].total >= TRUNK_KEEPS * (double)start->total)
			return &nodes[id];
	return NULL;
}

static bool may_be_folded(const struct builder *builder, const struct picture_node *node)
{
	double whole = (double)builder->picture->nodes.items[0].total;

	return !web_function_of(builder->model, node->frame)->own ||
	       (double)node->total >= SHARED_BY_ALL * whole;
}

static void fold_trunk(const struct builder *builder, struct picture_node *start)
{
	struct picture_node *node = start;
	uint32_t run = 0;

	for (; node && may_be_folded(builder, node); node = next_in_run(builder, start, node))
		run++;
	if (run < TRUNK_LEAST_FRAMES + TRUNK_SHOWN_FRAMES)
		return;
	start->trunk_length = run - TRUNK_SHOWN_FRAMES;
	node = start;
	for (uint32_t i = 1; i < start->trunk_length; i++) {
		node = next_in_run(builder, start, node);
		node->is_folded = true;
	}
	start->trunk_end = node->name;
}

static void assign_rows(const struct builder *builder)
{
	struct flame_picture *picture = builder->picture;

	for (size_t id = 1; id < picture->nodes.count; id++) {
		struct picture_node *node = &picture->nodes.items[id];
		const struct picture_node *caller = &picture->nodes.items[node->parent];
		bool is_wide = (double)node->total >= TRUNK_LEAST_SHARE * (double)node->root_total;
		bool follows_trunk = caller->is_folded || caller->trunk_length;

		node->row = caller->row + (node->is_folded ? 0 : 1);
		if (node->frame && is_wide && !follows_trunk && node->row <= TRUNK_LAST_ROW &&
		    !builder->model->view->slice.inverted)
			fold_trunk(builder, node);
	}
}

static int largest_first(const void *a, const void *b)
{
	int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;

	return (left < right) - (left > right);
}

static void keep_the_widest(struct flame_picture *picture)
{
	if (picture->nodes.count <= FRAMES_MAX)
		return;

	AUTO(free) int64_t *totals = xcalloc(picture->nodes.count, sizeof *totals);
	for (size_t id = 0; id < picture->nodes.count; id++)
		totals[id] = picture->nodes.items[id].total;
	qsort(totals, picture->nodes.count, sizeof *totals, largest_first);
	picture->least_total = totals[FRAMES_MAX] + 1;
}

void flame_picture_init(struct flame_picture *picture, const struct web_model *model,
			double least_share)
{
	size_t count = model->samples.count;
	AUTO(free) struct entry *entries = xcalloc(count + 1, sizeof *entries);
	struct builder builder = { .picture = picture, .model = model, .entries = entries };
	struct picture_node root = { .name = "all" };

	for (enum web_facet facet = 0; facet < FACETS; facet++)
		if (model->is_root[facet])
			builder.roots[builder.root_count++] = facet;
	for (uint32_t i = 0; i < count; i++)
		entries[i].sample = i;
	take_entries(&builder, &root, count);
	root.root_total = root.total;

	*picture = (struct flame_picture){
		.least_total = MAX((int64_t)ceil(least_share * (double)root.total), 1)
	};
	*VEC_PUSH(picture->nodes) = root;
	for (uint32_t id = 0; id < picture->nodes.count; id++)
		if (picture->nodes.items[id].depth < DEPTH_MAX)
			add_callees(&builder, id);
	assign_rows(&builder);
	keep_the_widest(picture);
}

void flame_picture_guard(struct flame_picture *picture)
{
	free(picture->nodes.items);
}

bool flame_picture_shows(const struct flame_picture *picture, const struct picture_node *node)
{
	return !node->depth || (!node->is_folded && node->total >= picture->least_total);
}
