/* align.h - the cheapest way to lay a sequence of items along a path through a graph. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct align_node {
	uint16_t next[4]; /* later nodes */
	uint8_t next_count;
	uint8_t skip_cost; /* of passing through with no item */
	uint8_t end_cost;  /* of stopping here */
	bool starts;
};

struct alignment {
	const struct align_node *nodes; /* at most UINT16_MAX */
	size_t node_count, item_count;

	/* `again` if the item before is at that node too. */
	unsigned (*cost)(const void *context, size_t item, size_t node, bool again);
	const void *context;
};

/* Gives each item its node, in the path's order.  False if no node starts a path. */
bool align(const struct alignment *problem, uint16_t *node_of_item);
