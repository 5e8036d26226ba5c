#include "formats/calltree.h"

#include <string.h>

/* How much of a node's time was spent at one location. */
struct share {
	uint32_t node, location;
	int64_t value;
};

struct builder {
	struct calltree *tree;
	struct table shares;
	const struct profile *profile;
	bool is_base;
	const char **names; /* in the tree's pool, by function id */
};

/* `name` is in the tree's pool. */
static uint32_t add_to_child(struct builder *builder, uint32_t parent, const char *name,
			     const struct profile_sample *sample)
{
	struct calltree *tree = builder->tree;
	struct calltree_node key = { .name = name, .parent = parent };

	key.depth = parent ? calltree_node(tree, parent)->depth + 1 : 0;

	uint32_t id = table_intern(&tree->nodes, &key);
	struct calltree_node *node = calltree_node(tree, id);
	struct calltree_weight *weight = builder->is_base ? &node->base : &node->total;

	weight->count += sample->count;
	weight->value += sample->amount;
	return id;
}

static uint32_t add_frame(struct builder *builder, uint32_t parent, uint32_t location_id,
			  const struct profile_sample *sample)
{
	const struct profile_location *location = profile_location(builder->profile, location_id);
	const char **name = &builder->names[location->function];

	if (!*name)
		*name = strpool_intern(
			&builder->tree->names,
			profile_function(builder->profile, location->function)->name);

	uint32_t id = add_to_child(builder, parent, *name, sample);
	struct calltree_node *node = calltree_node(builder->tree, id);

	node->is_frame = true;
	node->kind = (uint8_t)profile_function(builder->profile, location->function)->kind;
	if (!builder->is_base) {
		struct share key = { id, location_id, 0 };
		struct share *share =
			table_at(&builder->shares, table_intern(&builder->shares, &key));

		share->value += sample->amount;
		if (location->compiled)
			node->compiled += sample->amount;
	}
	return id;
}

static void add_profile(struct builder *builder, const struct profile *profile, bool thread_roots)
{
	AUTO(free) const char **names = xcalloc(profile_function_count(profile) + 1, sizeof *names);
	AUTO(profile_cursor) struct profile_cursor cursor = { 0 };
	const struct profile_sample *sample = &cursor.sample;
	struct strpool *pool = &builder->tree->names;

	builder->profile = profile;
	builder->names = names;
	while (profile_next(profile, &cursor)) {
		AUTO(free) char *thread = thread_roots ? view_thread_name(sample) : NULL;
		uint32_t id = add_to_child(builder, 0, strpool_intern(pool, "all"), sample);

		if (thread)
			id = add_to_child(builder, id, strpool_intern(pool, thread), sample);
		if (!sample->depth)
			add_to_child(builder, id, strpool_intern(pool, "[no frames]"), sample);
		for (size_t i = sample->depth; i--;)
			id = add_frame(builder, id, sample->locations[i], sample);
	}
	builder->names = NULL;
}

static void choose_locations(struct calltree *tree, const struct table *shares)
{
	AUTO(free) int64_t *heaviest = xcalloc(tree->nodes.count + 1, sizeof *heaviest);

	for (uint32_t id = 1; id <= shares->count; id++) {
		const struct share *share = table_at(shares, id);
		struct calltree_node *node = calltree_node(tree, share->node);

		if (!node->location || share->value > heaviest[share->node]) {
			node->location = share->location;
			heaviest[share->node] = share->value;
		}
	}
}

/* The nodes that have one name.  Until they are linked, they form a list by `next_sibling`. */
struct namesakes {
	const char *name;
	uint32_t first;
};

static int last_name_first(const void *a, const void *b)
{
	const struct namesakes *left = a, *right = b;

	return strcmp(right->name, left->name);
}

/* It sorts the names and not the nodes, of which there are far more. */
static void link_siblings(struct calltree *tree)
{
	size_t count = strpool_count(&tree->names);
	AUTO(free) struct namesakes *lists = xcalloc(count, sizeof *lists);

	for (uint32_t id = tree->nodes.count; id >= CALLTREE_ROOT; id--) {
		struct calltree_node *node = calltree_node(tree, id);
		struct namesakes *list = &lists[strpool_index(node->name)];

		list->name = node->name;
		if (id != CALLTREE_ROOT) {
			node->next_sibling = list->first;
			list->first = id;
		}
	}
	qsort(lists, count, sizeof *lists, last_name_first);
	for (size_t i = 0; i < count; i++) {
		for (uint32_t id = lists[i].first, next; id; id = next) {
			struct calltree_node *node = calltree_node(tree, id);
			struct calltree_node *parent = calltree_node(tree, node->parent);

			next = node->next_sibling;
			node->next_sibling = parent->first_child;
			parent->first_child = id;
		}
	}
}

void calltree_init(struct calltree *tree, const struct view *view)
{
	struct builder builder = { .tree = tree, .shares = TABLE_OF(struct share, value) };

	*tree = (struct calltree){ .nodes = TABLE_OF(struct calltree_node, first_child) };
	add_to_child(&builder, 0, strpool_intern(&tree->names, "all"),
		     &(struct profile_sample){ 0 });
	add_profile(&builder, view->profile, view->thread_roots);
	builder.is_base = true;
	if (view->base)
		add_profile(&builder, view->base, view->thread_roots);
	choose_locations(tree, &builder.shares);
	table_deinit(&builder.shares);
	link_siblings(tree);
}

void calltree_guard(struct calltree *tree)
{
	table_deinit(&tree->nodes);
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

uint32_t calltree_next(const struct calltree *tree, uint32_t id, bool descend)
{
	const struct calltree_node *node = calltree_node(tree, id);

	if (descend && node->first_child)
		return node->first_child;
	while (!node->next_sibling && node->parent)
		node = calltree_node(tree, node->parent);
	return node->next_sibling;
}
