#include "formats/view/ranking.h"

#include <math.h>
#include <string.h>

enum {
	SCORES = 3,
};

/* A row with what it is sorted by: the higher score comes first, and later ones break ties. */
struct scored_row {
	const struct ranking_row *row;
	double scores[SCORES];
};

static bool has_changed(const int64_t values[RANKING_SIDES], const struct noise *noise)
{
	return noise_is_exceeded(noise, values[RANKING_OTHER], values[RANKING_MAIN]);
}

bool ranking_is_significant(const struct ranking_row *row, const struct noise *noise)
{
	return has_changed(row->self, noise) || has_changed(row->total, noise);
}

static double size_of(const int64_t values[RANKING_SIDES], struct ranking_order order)
{
	if (order.noise)
		return fabs(noise_change(order.noise, values[RANKING_OTHER], values[RANKING_MAIN]));
	return (double)values[order.side];
}

static struct scored_row score(const struct ranking_row *row, struct ranking_order order)
{
	/* What matters of a caller, a callee or a line is all the time that passes through it. */
	bool by_total = order.by_total || row->role != RANKING_FUNCTION;
	const int64_t *first = by_total ? row->total : row->self;
	const int64_t *second = by_total ? row->self : row->total;
	bool is_real_change = order.noise && has_changed(first, order.noise);

	return (struct scored_row){
		row, { is_real_change, size_of(first, order), size_of(second, order) }
	};
}

static int compare_rows(const void *a, const void *b)
{
	const struct scored_row *left = a, *right = b;

	if (left->row->role != right->row->role)
		return left->row->role < right->row->role ? -1 : 1;
	if (left->row->is_rest != right->row->is_rest)
		return left->row->is_rest ? 1 : -1;
	for (size_t i = 0; i < SCORES; i++)
		if (left->scores[i] != right->scores[i])
			return left->scores[i] > right->scores[i] ? -1 : 1;

	int order = strcmp(left->row->name, right->row->name);
	return order ? order : (left->row > right->row) - (left->row < right->row);
}

const struct ranking_row **ranking_sort(const struct table *rows, struct ranking_order order)
{
	AUTO(free) struct scored_row *scored = xcalloc(rows->count, sizeof *scored);
	const struct ranking_row **sorted = xcalloc(rows->count, sizeof *sorted);

	for (uint32_t i = 0; i < rows->count; i++)
		scored[i] = score(table_at(rows, i + 1), order);
	qsort(scored, rows->count, sizeof *scored, compare_rows);
	for (uint32_t i = 0; i < rows->count; i++)
		sorted[i] = scored[i].row;
	return sorted;
}
