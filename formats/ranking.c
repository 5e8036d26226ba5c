#include "formats/ranking.h"

#include <math.h>
#include <string.h>

void ranking_init(struct ranking *ranking, bool by_line)
{
	*ranking = (struct ranking){
		.by_line = by_line,
		.rows = TABLE_OF(struct ranking_row, kind),
		.states = TABLE_OF(struct ranking_row, kind),
	};
	/* Like the other views, it merges functions by name, so that releases can be compared. */
	if (!by_line)
		ranking->rows.key_size = offsetof(struct ranking_row, file);
}

void ranking_guard(struct ranking *ranking)
{
	table_deinit(&ranking->rows);
	table_deinit(&ranking->states);
	strpool_deinit(&ranking->texts);
}

static uint32_t row_at(struct ranking *ranking, const struct profile *profile, uint32_t id)
{
	const struct profile_location *location = profile_location(profile, id);
	const struct profile_function *function = profile_function(profile, location->function);
	struct ranking_row row = {
		.name = strpool_intern(&ranking->texts, function->name),
		.file = strpool_intern(&ranking->texts, function->file),
		.line = ranking->by_line ? location->line : 0,
		.kind = function->kind,
	};

	return table_intern(&ranking->rows, &row);
}

static void add_state(struct ranking *ranking, const struct profile_sample *sample,
		      enum ranking_side side)
{
	const char *name = profile_sample_label(sample, "vm_state");

	if (name) {
		struct ranking_row key = { .name = strpool_intern(&ranking->texts, name) };
		struct ranking_row *state =
			table_at(&ranking->states, table_intern(&ranking->states, &key));

		state->self[side] += sample->amount;
	}
}

void ranking_add(struct ranking *ranking, const struct profile *profile, enum ranking_side side)
{
	AUTO(free)
	uint32_t *row_ids = xcalloc(profile_location_count(profile) + 1, sizeof *row_ids);
	AUTO(profile_cursor) struct profile_cursor cursor = { 0 };
	const struct profile_sample *sample = &cursor.sample;

	while (profile_next(profile, &cursor)) {
		ranking->samples++;
		ranking->total[side] += sample->amount;
		add_state(ranking, sample, side);
		for (size_t i = 0; i < sample->depth; i++) {
			uint32_t *id = &row_ids[sample->locations[i]];

			if (!*id)
				*id = row_at(ranking, profile, sample->locations[i]);

			struct ranking_row *row = table_at(&ranking->rows, *id);
			if (i == 0)
				row->self[side] += sample->amount;
			if (row->last_sample != ranking->samples)
				row->total[side] += sample->amount;
			row->last_sample = ranking->samples;
		}
	}
}

static void clear_rows(struct table *rows, enum ranking_side side)
{
	for (uint32_t id = 1; id <= rows->count; id++) {
		struct ranking_row *row = table_at(rows, id);

		row->self[side] = row->total[side] = 0;
	}
}

void ranking_clear_side(struct ranking *ranking, enum ranking_side side)
{
	clear_rows(&ranking->rows, side);
	clear_rows(&ranking->states, side);
	ranking->total[side] = 0;
}

double ranking_change(const struct ranking *ranking, const int64_t values[RANKING_SIDES])
{
	return view_percent(values[RANKING_MAIN], ranking->total[RANKING_MAIN]) -
	       view_percent(values[RANKING_OTHER], ranking->total[RANKING_OTHER]);
}

struct sorting {
	const struct ranking *ranking;
	enum ranking_order order;
};

static double score(const struct sorting *sorting, const struct ranking_row *row, bool tie_break)
{
	enum ranking_order order = sorting->order;
	bool by_total = order == RANKING_BY_TOTAL || order == RANKING_BY_OTHER_TOTAL;
	const int64_t *values = by_total != tie_break ? row->total : row->self;

	if (order == RANKING_BY_CHANGE)
		return fabs(ranking_change(sorting->ranking, values));
	return (double)values[order >= RANKING_BY_OTHER_SELF ? RANKING_OTHER : RANKING_MAIN];
}

static int compare_rows(const void *a, const void *b, void *sorting)
{
	const struct ranking_row *left = *(void *const *)a, *right = *(void *const *)b;

	for (int tie_break = 0; tie_break < 2; tie_break++) {
		double lead = score(sorting, left, tie_break) - score(sorting, right, tie_break);

		if (lead != 0)
			return lead > 0 ? -1 : 1;
	}

	int order = strcmp(left->name, right->name);
	return order ? order : (left > right) - (left < right);
}

static const struct ranking_row **sort_rows(const struct table *rows, struct sorting sorting)
{
	const struct ranking_row **sorted = xcalloc(rows->count, sizeof *sorted);

	for (uint32_t i = 0; i < rows->count; i++)
		sorted[i] = table_at(rows, i + 1);
	qsort_r(sorted, rows->count, sizeof *sorted, compare_rows, &sorting);
	return sorted;
}

const struct ranking_row **ranking_sort(const struct ranking *ranking, enum ranking_order order)
{
	return sort_rows(&ranking->rows, (struct sorting){ ranking, order });
}

char *ranking_states(const struct ranking *ranking, enum ranking_side side)
{
	enum {
		MOST_STATES = 8
	};
	enum ranking_order order = side == RANKING_MAIN ? RANKING_BY_SELF : RANKING_BY_OTHER_SELF;
	AUTO(free)
	const struct ranking_row **states =
		sort_rows(&ranking->states, (struct sorting){ ranking, order });
	int64_t whole = ranking->total[side], rest = whole;
	AUTO(free) char *line = NULL;

	for (uint32_t i = 0; i < ranking->states.count && i < MOST_STATES && states[i]->self[side];
	     i++) {
		AUTO(free) char *before = line;

		line = xasprintf("%s%s%s %.1f%%", i ? before : "", i ? ", " : "", states[i]->name,
				 view_percent(states[i]->self[side], whole));
		rest -= states[i]->self[side];
	}
	if (line && rest)
		return xasprintf("%s, outside a VM %.1f%%", line, view_percent(rest, whole));
	return TAKE(line);
}

char *ranking_label(const struct ranking_row *row)
{
	if (*row->file && row->line)
		return xasprintf("%s  %s:%lld", row->name, row->file, (long long)row->line);
	if (*row->file && row->kind != PROFILE_LUA)
		return xasprintf("%s  %s", row->name, row->file);
	return xstrdup(row->name);
}
