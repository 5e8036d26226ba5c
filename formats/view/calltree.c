#include "formats/view/calltree.h"

#include <string.h>

#include "formats/timeline.h"

/* The tree is built by sorting the stacks, one depth at a time.  So its nodes come into being in
 * the order in which they are read, and a tree that fits no cache is still quick. */

/* A location of either profile, or a name that stands for no function. */
struct frame {
	const char *name;
	uint32_t number; /* in the order of arrival */
};

struct stack {
	size_t start; /* in the builder's `calls` */
	uint32_t depth;
	bool is_base;
	struct calltree_weight weight;
};

/* A stack, and its frame at the depth that is being sorted. */
struct entry {
	uint32_t rank; /* of the frame by its name, from 1; 0 if the stack has ended */
	uint32_t stack;
};

/* A node whose callees are still to be made, from the entries between `next` and `end`. */
struct branch {
	uint32_t node, last_child;
	size_t next, end;
};

struct builder {
	struct calltree *tree;
	VEC(struct frame) frames;
	VEC(uint32_t) plain_frames; /* by the index of a name: its frame's number plus 1, or 0 */
	VEC(uint32_t) calls;        /* the numbers of each stack's frames, root first */
	VEC(struct stack) stacks;
	uint32_t *ranks; /* by the number of a frame */
	struct entry *entries;
	VEC(struct branch) branches;
};

static void builder_guard(struct builder *builder)
{
	free(builder->frames.items);
	free(builder->plain_frames.items);
	free(builder->calls.items);
	free(builder->stacks.items);
	free(builder->ranks);
	free(builder->entries);
	free(builder->branches.items);
}

static void add_frame(struct builder *builder, const char *name)
{
	struct frame frame = { strpool_intern(&builder->tree->names, name),
			       (uint32_t)builder->frames.count };

	*VEC_PUSH(builder->frames) = frame;
}

static void add_plain_call(struct builder *builder, const char *name)
{
	size_t index = strpool_index(strpool_intern(&builder->tree->names, name));

	VEC_RESERVE(builder->plain_frames, index + 1);
	if (!builder->plain_frames.items[index]) {
		add_frame(builder, name);
		builder->plain_frames.items[index] = (uint32_t)builder->frames.count;
	}
	*VEC_PUSH(builder->calls) = builder->plain_frames.items[index] - 1;
}

static void add_locations(struct builder *builder, const struct profile *profile)
{
	for (uint32_t id = 1; id <= profile_location_count(profile); id++) {
		uint32_t function = profile_location(profile, id)->function;

		add_frame(builder, profile_function(profile, function)->name);
	}
}

static void add_profile(struct builder *builder, const struct profile *profile, bool is_base,
			bool thread_roots)
{
	AUTO(profile_cursor) struct profile_cursor cursor = { 0 };
	const struct profile_sample *sample = &cursor.sample;
	uint32_t first_frame = (uint32_t)builder->frames.count;

	add_locations(builder, profile);
	while (profile_next(profile, &cursor)) {
		AUTO(free) char *thread = thread_roots ? timeline_thread_name(sample) : NULL;
		struct stack stack = { .start = builder->calls.count,
				       .is_base = is_base,
				       .weight = { sample->count, sample->amount } };

		if (thread)
			add_plain_call(builder, thread);
		if (!sample->depth)
			add_plain_call(builder, "[no frames]");
		for (size_t i = sample->depth; i--;)
			*VEC_PUSH(builder->calls) = first_frame + sample->locations[i] - 1;
		stack.depth = (uint32_t)(builder->calls.count - stack.start);
		*VEC_PUSH(builder->stacks) = stack;
	}
}

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct frame *)a)->name, ((const struct frame *)b)->name);
}

static void rank_frames(struct builder *builder)
{
	builder->ranks = xcalloc(builder->frames.count, sizeof *builder->ranks);
	VEC_SORT(builder->frames, by_name);
	for (uint32_t i = 0; i < builder->frames.count; i++)
		builder->ranks[builder->frames.items[i].number] = i + 1;
}

static const struct frame *frame_at(const struct builder *builder, size_t entry)
{
	return &builder->frames.items[builder->entries[entry].rank - 1];
}

static int by_rank(const void *a, const void *b)
{
	const struct entry *left = a, *right = b;

	if (left->rank != right->rank)
		return left->rank < right->rank ? -1 : 1;
	return (left->stack > right->stack) - (left->stack < right->stack);
}

/* Gives the node the weight of the stacks that pass through it, and sorts them by its callees. */
static void open_branch(struct builder *builder, uint32_t id, size_t first, size_t end)
{
	struct calltree_node *node = calltree_node(builder->tree, id);
	struct entry *entries = builder->entries;
	bool is_sorted = true;

	for (size_t i = first; i < end; i++) {
		const struct stack *stack = &builder->stacks.items[entries[i].stack];
		struct calltree_weight *weight = stack->is_base ? &node->base : &node->total;

		weight->count += stack->weight.count;
		weight->value += stack->weight.value;
		entries[i].rank = 0;
		if (node->depth < stack->depth)
			entries[i].rank =
				builder->ranks[builder->calls.items[stack->start + node->depth]];
		if (i > first && by_rank(&entries[i - 1], &entries[i]) > 0)
			is_sorted = false;
	}
	if (!is_sorted)
		qsort(entries + first, end - first, sizeof *entries, by_rank);
	while (first < end && !entries[first].rank)
		first++;
	*VEC_PUSH(builder->branches) = (struct branch){ .node = id, .next = first, .end = end };
}

/* VEC_PUSH would clear the spare room, which would then take as much memory as the nodes. */
static uint32_t add_node(struct calltree *tree, const struct calltree_node *node)
{
	if (tree->nodes.count == tree->nodes.capacity) {
		tree->nodes.capacity = 2 * tree->nodes.capacity + 1;
		tree->nodes.items =
			xreallocarray(tree->nodes.items, tree->nodes.capacity, sizeof *node);
	}
	tree->nodes.items[tree->nodes.count++] = *node;
	return (uint32_t)tree->nodes.count;
}

/* Takes the branch's next entries that have one name, and makes a node of them. */
static uint32_t add_callee(struct builder *builder, struct branch *branch)
{
	struct calltree *tree = builder->tree;
	struct calltree_node node = { .name = frame_at(builder, branch->next)->name,
				      .parent = branch->node,
				      .depth = calltree_node(tree, branch->node)->depth + 1 };

	while (branch->next < branch->end && frame_at(builder, branch->next)->name == node.name)
		branch->next++;

	uint32_t id = add_node(tree, &node);
	if (branch->last_child)
		calltree_node(tree, branch->last_child)->next_sibling = id;
	else
		calltree_node(tree, branch->node)->first_child = id;
	branch->last_child = id;
	return id;
}

void calltree_init(struct calltree *tree, const struct view *view)
{
	AUTO(builder) struct builder builder = { .tree = tree };

	*tree = (struct calltree){ 0 };
	add_profile(&builder, view->profile, false, view->thread_roots);
	if (view->base)
		add_profile(&builder, view->base, true, view->thread_roots);
	rank_frames(&builder);
	builder.entries = xcalloc(builder.stacks.count, sizeof *builder.entries);
	for (uint32_t i = 0; i < builder.stacks.count; i++)
		builder.entries[i].stack = i;

	add_node(tree, &(struct calltree_node){ .name = "all" });
	open_branch(&builder, CALLTREE_ROOT, 0, builder.stacks.count);
	while (builder.branches.count) {
		struct branch *branch = &builder.branches.items[builder.branches.count - 1];
		size_t first = branch->next;

		if (first == branch->end) {
			builder.branches.count--;
			continue;
		}

		uint32_t callee = add_callee(&builder, branch);
		open_branch(&builder, callee, first, branch->next);
	}
}

void calltree_guard(struct calltree *tree)
{
	free(tree->nodes.items);
	strpool_deinit(&tree->names);
}

void calltree_own(const struct calltree *tree, uint32_t id, struct calltree_weight *own,
		  struct calltree_weight *own_base)
{
	const struct calltree_node *node = calltree_node(tree, id);

	*own = node->total;
	*own_base = node->base;
	for (id = node->first_child; id; id = node->next_sibling) {
		node = calltree_node(tree, id);
		own->count -= node->total.count;
		own->value -= node->total.value;
		own_base->count -= node->base.count;
		own_base->value -= node->base.value;
	}
}

uint32_t calltree_next(const struct calltree *tree, uint32_t id)
{
	const struct calltree_node *node = calltree_node(tree, id);

	if (node->first_child)
		return node->first_child;
	while (!node->next_sibling && node->parent)
		node = calltree_node(tree, node->parent);
	return node->next_sibling;
}
