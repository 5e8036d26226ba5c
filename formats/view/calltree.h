/* calltree.h - a view's stacks, merged from the root by function name. */
#pragma once

#include "base/strpool.h"
#include "formats/view/view.h"

struct calltree_weight {
	int64_t count, value;
};

struct calltree_node {
	const char *name;
	uint32_t parent, depth;

	uint32_t first_child, next_sibling; /* in the order of their names */
	struct calltree_weight total, base; /* with all that it calls */
};

struct calltree {
	VEC(struct calltree_node) nodes; /* in depth-first order; ids count from 1 */
	struct strpool names;
};

#define CALLTREE_ROOT 1

void calltree_init(struct calltree *tree, const struct view *view);
void calltree_guard(struct calltree *tree);

static inline struct calltree_node *calltree_node(const struct calltree *tree, uint32_t id)
{
	return &tree->nodes.items[id - 1];
}

/* What was spent in the node itself, in the profile and in the base. */
void calltree_own(const struct calltree *tree, uint32_t id, struct calltree_weight *own,
		  struct calltree_weight *own_base);

/* The node after `id` in depth-first order, or 0. */
uint32_t calltree_next(const struct calltree *tree, uint32_t id);
