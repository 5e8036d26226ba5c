#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h>

#include <cmocka.h>

#include "remote/luajit/inline/align.h"

enum {
	NODES = 6,
	ITEMS = 4,
	NEVER = 1 << 20,
};

struct puzzle {
	struct align_node nodes[NODES];
	unsigned costs[ITEMS][NODES][2];
};

static unsigned cost_of(const void *context, size_t item, size_t node, bool again)
{
	return ((const struct puzzle *)context)->costs[item][node][again];
}

static void invent(struct puzzle *puzzle, unsigned *seed)
{
	for (size_t n = 0; n < NODES; n++) {
		struct align_node *node = &puzzle->nodes[n];

		*node = (struct align_node){ .skip_cost = (uint8_t)(rand_r(seed) % 4),
					     .end_cost = (uint8_t)(rand_r(seed) % 9),
					     .starts = !n || rand_r(seed) % 4 == 0 };
		for (size_t next = n + 1; next < NODES && node->next_count < 3; next++)
			if (rand_r(seed) % 2)
				node->next[node->next_count++] = (uint16_t)next;
		for (size_t item = 0; item < ITEMS; item++)
			for (size_t again = 0; again < 2; again++)
				puzzle->costs[item][n][again] = (unsigned)rand_r(seed) % 9;
	}
}

/* The least cost of the nodes strictly between two, by Floyd and Warshall. */
static void find_distances(const struct puzzle *puzzle, unsigned distance[NODES][NODES])
{
	for (size_t from = 0; from < NODES; from++) {
		for (size_t to = 0; to < NODES; to++)
			distance[from][to] = NEVER;
		for (size_t i = 0; i < puzzle->nodes[from].next_count; i++)
			distance[from][puzzle->nodes[from].next[i]] = 0;
	}
	for (size_t via = 0; via < NODES; via++)
		for (size_t from = 0; from < NODES; from++)
			for (size_t to = 0; to < NODES; to++)
				distance[from][to] =
					MIN(distance[from][to],
					    distance[from][via] + puzzle->nodes[via].skip_cost +
						    distance[via][to]);
}

static unsigned total_cost(const struct puzzle *puzzle, const uint16_t *nodes)
{
	unsigned distance[NODES][NODES], before = NEVER, after = NEVER, total = 0;
	size_t first = nodes[0], last = nodes[ITEMS - 1];

	find_distances(puzzle, distance);
	for (size_t n = 0; n < NODES; n++) {
		if (puzzle->nodes[n].starts)
			before = MIN(before,
				     n == first ? 0
						: puzzle->nodes[n].skip_cost + distance[n][first]);
		after = MIN(after, puzzle->nodes[n].end_cost + (n == last ? 0 : distance[last][n]));
	}
	for (size_t item = 0; item < ITEMS; item++) {
		bool again = item && nodes[item - 1] == nodes[item];

		total += puzzle->costs[item][nodes[item]][again];
		if (item && !again)
			total += distance[nodes[item - 1]][nodes[item]];
	}
	return before + total + after;
}

static void no_other_placement_is_cheaper(void **state)
{
	unsigned seed = 7;

	(void)state;
	for (int round = 0; round < 60; round++) {
		struct puzzle puzzle;
		uint16_t nodes[ITEMS];
		unsigned least = NEVER;

		invent(&puzzle, &seed);
		for (unsigned choice = 0; choice < NODES * NODES * NODES * NODES; choice++) {
			for (unsigned item = 0, rest = choice; item < ITEMS; item++, rest /= NODES)
				nodes[item] = (uint16_t)(rest % NODES);
			least = MIN(least, total_cost(&puzzle, nodes));
		}
		assert_true(
			align(&(struct alignment){ puzzle.nodes, NODES, ITEMS, cost_of, &puzzle },
			      nodes));
		assert_int_equal(total_cost(&puzzle, nodes), least);
	}
}

static void a_graph_without_a_start_has_no_path(void **state)
{
	const struct puzzle puzzle = { 0 };
	uint16_t nodes[ITEMS];

	(void)state;
	assert_false(
		align(&(struct alignment){ puzzle.nodes, NODES, ITEMS, cost_of, &puzzle }, nodes));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_other_placement_is_cheaper),
		cmocka_unit_test(a_graph_without_a_start_has_no_path),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
