#include "formats/write/summary.h"

#include "formats/ranking.h"

static void write_totals(FILE *out, const char *title, const struct profile *profile,
			 const struct ranking *ranking, enum ranking_side side)
{
	AUTO(free) char *totals = view_totals(profile);
	AUTO(free) char *states = ranking_states(ranking, side);

	fprintf(out, "%s: %s\n", title, totals);
	if (states)
		fprintf(out, "  VM state: %s\n", states);
}

static void write_cell(FILE *out, const struct view *view, const int64_t values[RANKING_SIDES],
		       const struct ranking *ranking)
{
	double share = view_percent(values[RANKING_MAIN], ranking->total[RANKING_MAIN]);

	if (view->base)
		fprintf(out, "%6.1f%% %6.1f%% %+7.1f  ",
			view_percent(values[RANKING_OTHER], ranking->total[RANKING_OTHER]), share,
			ranking_change(ranking, values));
	else
		fprintf(out, "%6.1f%% %9s  ", share,
			view_amount(view->profile, values[RANKING_MAIN]).text);
}

static void write_rows(FILE *out, const struct view *view, const struct ranking *ranking)
{
	AUTO(free)
	const struct ranking_row **rows =
		ranking_sort(ranking, view->base ? RANKING_BY_CHANGE : RANKING_BY_SELF);
	size_t count = ranking->rows.count;
	size_t shown = view->row_limit && view->row_limit < count ? view->row_limit : count;

	fputs(view->base ? "\n   BASE   SELF%  CHANGE     BASE  TOTAL%  CHANGE  KIND    FUNCTION\n"
			 : "\n  SELF%      SELF   TOTAL%     TOTAL  KIND    FUNCTION\n",
	      out);
	for (size_t i = 0; i < shown; i++) {
		AUTO(free) char *label = ranking_label(rows[i]);

		write_cell(out, view, rows[i]->self, ranking);
		write_cell(out, view, rows[i]->total, ranking);
		fprintf(out, "%-6s  %s\n", view_kind_name(rows[i]->kind), label);
	}
	if (shown < count)
		fprintf(out, "... and %zu more; --limit 0 shows all\n", count - shown);
}

void summary_write(FILE *out, const struct view *view)
{
	AUTO(ranking) struct ranking ranking;
	const char *comment;

	ranking_init(&ranking, false);
	ranking_add(&ranking, view->profile, RANKING_MAIN);
	write_totals(out, view_program(view), view->profile, &ranking, RANKING_MAIN);
	if (view->base) {
		ranking_add(&ranking, view->base, RANKING_OTHER);
		write_totals(out, "base", view->base, &ranking, RANKING_OTHER);
	} else {
		for (size_t i = 0; (comment = profile_comment(view->profile, i)); i++)
			fprintf(out, "  %s\n", comment);
	}
	write_rows(out, view, &ranking);
}
