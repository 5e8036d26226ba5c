#include "remote/luajit/inline/align.h"

#include "base/alloc.h"
#include "base/guard.h"

#define UNREACHED (UINT32_MAX / 2)

/* The cheapest way to some node, and where it left the last item. */
struct way {
	uint32_t cost;
	uint16_t last;
};

/* From the costs of having the last item at each node, the ways to come to each afresh. */
static void advance(const struct alignment *problem, const uint32_t *placed, bool first,
		    struct way *ways)
{
	for (size_t n = 0; n < problem->node_count; n++)
		ways[n] = (struct way){ first && problem->nodes[n].starts ? 0 : UNREACHED, 0 };
	for (size_t n = 0; n < problem->node_count; n++) {
		const struct align_node *node = &problem->nodes[n];
		struct way onward = { ways[n].cost + node->skip_cost, ways[n].last };

		if (placed[n] < onward.cost)
			onward = (struct way){ placed[n], (uint16_t)n };
		for (size_t i = 0; i < node->next_count; i++)
			if (onward.cost < ways[node->next[i]].cost)
				ways[node->next[i]] = onward;
	}
}

static void place(const struct alignment *problem, size_t item, const struct way *ways,
		  uint32_t *placed, uint16_t *before)
{
	for (size_t n = 0; n < problem->node_count; n++) {
		struct way best = ways[n];

		if (best.cost < UNREACHED)
			best.cost += problem->cost(problem->context, item, n, false);
		if (placed[n] < best.cost) {
			uint32_t again = placed[n] + problem->cost(problem->context, item, n, true);

			if (again < best.cost)
				best = (struct way){ again, (uint16_t)n };
		}
		placed[n] = best.cost;
		before[n] = best.last;
	}
}

bool align(const struct alignment *problem, uint16_t *node_of_item)
{
	size_t width = problem->node_count;
	AUTO(free) uint32_t *placed = xcalloc(width, sizeof *placed);
	AUTO(free) struct way *ways = xcalloc(width, sizeof *ways);
	AUTO(free) uint16_t *before = xcalloc(width * problem->item_count, sizeof *before);
	struct way best = { UNREACHED, 0 };

	for (size_t n = 0; n < width; n++)
		placed[n] = UNREACHED;
	for (size_t item = 0; item < problem->item_count; item++) {
		advance(problem, placed, !item, ways);
		place(problem, item, ways, placed, before + item * width);
	}
	advance(problem, placed, !problem->item_count, ways);
	for (size_t n = 0; n < width; n++) {
		struct way way =
			placed[n] < ways[n].cost ? (struct way){ placed[n], (uint16_t)n } : ways[n];

		way.cost += problem->nodes[n].end_cost;
		if (way.cost < best.cost)
			best = way;
	}
	if (best.cost == UNREACHED)
		return false;
	for (size_t item = problem->item_count; item--;) {
		node_of_item[item] = best.last;
		best.last = before[item * width + best.last];
	}
	return true;
}
