/* summary.c - a table of self and total time for each function, or of how they changed. */
#include "formats/view/resident_lines.h"
#include "formats/write/format.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/label_rules.h"
#include "base/table.h"
#include "formats/write/json.h"
#include "formats/write/requests.h"

#define FEW_SAMPLES_MARK "  [few samples]"

struct summary {
	FILE *out;
	const struct view *view;
	struct ranking ranking;
	struct noise noise;
};

enum {
	ENDPOINTS_SHOWN = 10,
};

enum part {
	PART_CPU,
	PART_GC,
	PART_QUEUE,
	PART_GVL,
	PART_LOCK,
	PART_WAIT,
	PART_UNKNOWN,
	PART_COUNT,
};

static const struct {
	const char *heading, *wait;
} columns[PART_COUNT] = {
	[PART_CPU] = { "CPU", "" },
	[PART_GC] = { "GC", "" },
	[PART_QUEUE] = { "QUEUE", WAIT_CPU },
	[PART_GVL] = { "GVL", WAIT_GVL },
	[PART_LOCK] = { "LOCK", WAIT_LOCK },
	[PART_WAIT] = { "WAIT", WAIT_SLEEP_OR_IO },
	[PART_UNKNOWN] = { "UNKNOWN", WAIT_UNKNOWN },
};

struct endpoint_row {
	const char *endpoint; /* Equal texts of a profile have one address. */
	int64_t total, sample_count, parts[PART_COUNT];
};

static enum part part_of(const struct profile *profile, const struct profile_sample *sample)
{
	const char *wait = profile_sample_wait(profile, sample);
	bool is_collecting = profile_sample_has(sample, LABEL_VM_STATE, VM_STATE_GC);

	if (!wait)
		return is_collecting ? PART_GC : PART_CPU;
	for (enum part part = PART_QUEUE; part < PART_UNKNOWN; part++)
		if (!strcmp(wait, columns[part].wait))
			return part;
	return is_collecting ? PART_GC : PART_UNKNOWN;
}

/* Notes the parts that occur, and the GVL if Ruby does. */
static void sum_by_endpoint(struct table *rows, const struct profile *profile,
			    bool has_part[PART_COUNT])
{
	AUTO(profile_cursor) struct profile_cursor cursor = { 0 };
	const struct profile_sample *sample = &cursor.sample;

	while (profile_next(profile, &cursor)) {
		struct endpoint_row key = { .endpoint =
						    profile_sample_get(sample, LABEL_ENDPOINT) };

		if (!key.endpoint)
			continue;

		struct endpoint_row *row = table_get_or_add(rows, &key);
		enum part part = part_of(profile, sample);
		row->total += sample->amount;
		row->sample_count += sample->count;
		row->parts[part] += sample->amount;
		has_part[part] = true;
		has_part[PART_GVL] |= profile_sample_has(sample, LABEL_RUNTIME, "ruby");
	}
}

static int compare_endpoints(const void *left, const void *right)
{
	const struct endpoint_row *a = left, *b = right;

	if (a->total != b->total)
		return a->total < b->total ? 1 : -1;
	return strcmp(a->endpoint, b->endpoint);
}

static void write_endpoint(const struct summary *summary, const struct endpoint_row *row,
			   const bool has_part[PART_COUNT], int64_t whole)
{
	FILE *out = summary->out;
	const struct view *view = summary->view;
	bool has_few = ranking_rests_on_few(&summary->ranking, row->total, row->sample_count);
	AUTO(free) char *name = xasprintf("%s%s", row->endpoint, has_few ? FEW_SAMPLES_MARK : "");
	int used = fprintf(out, "%6.1f%% %9s", view_percent(row->total, whole),
			   view_amount(view->profile, row->total).text);

	for (size_t part = 0; part < PART_COUNT; part++)
		if (has_part[part])
			used += fprintf(out, " %6.1f%%",
					view_percent(row->parts[part], row->total));
	used += fprintf(out, "  ");
	requests_write_name(out, view, used, name);
}

static void choose_columns(const struct profile *profile, bool has_part[PART_COUNT])
{
	bool is_known = !has_part[PART_UNKNOWN];

	has_part[PART_CPU] |= is_known;
	has_part[PART_GC] = true;
	has_part[PART_QUEUE] |= is_known;
	has_part[PART_WAIT] |= is_known;
	for (enum part part = 0; part < PART_COUNT; part++)
		has_part[part] &= *columns[part].wait ? profile_is_wall_time(profile)
						      : profile_is_time(profile);
}

/* How long each endpoint ran, and how long it waited.  It writes nothing unless a sample has an
 * endpoint.  The profile must have been sliced. */
static void write_endpoints(const struct summary *summary, int64_t whole)
{
	FILE *out = summary->out;
	const struct view *view = summary->view;
	AUTO(table_deinit) struct table rows = TABLE_OF(struct endpoint_row, total);
	bool has_part[PART_COUNT] = { false };

	sum_by_endpoint(&rows, view->profile, has_part);
	if (!rows.count)
		return;
	choose_columns(view->profile, has_part);
	table_sort(&rows, compare_endpoints);

	fprintf(out, "\n  SHARE %9s", profile_is_time(view->profile) ? "TIME" : "AMOUNT");
	for (enum part part = 0; part < PART_COUNT; part++)
		if (has_part[part])
			fprintf(out, " %7s", columns[part].heading);
	fputs("  ENDPOINT\n", out);

	uint32_t shown = view->row_limit ? MIN(rows.count, ENDPOINTS_SHOWN) : rows.count;
	for (uint32_t id = 1; id <= shown; id++)
		write_endpoint(summary, table_at(&rows, id), has_part, whole);
	requests_write_omission(out, rows.count - shown);
}

static void write_headings(const struct summary *summary, const char *title,
			   const struct profile *profile, enum ranking_side side)
{
	AUTO(free) char *totals = view_totals(profile);
	int64_t total = profile_info(profile)->total, whole = summary->view->unsliced_total;

	fprintf(summary->out, "%s: %s", title, totals);
	if (side == RANKING_MAIN && total < whole)
		fprintf(summary->out, ", which is %.1f%% of the profile",
			view_percent(total, whole));
	putc('\n', summary->out);
	if (summary->ranking.idle)
		fprintf(summary->out,
			"  Idle: %.1f%% slept outside any request, and is left out below; --by "
			"thread_name shows all\n",
			view_percent(summary->ranking.idle, total));
	for (enum ranking_heading heading = 0; heading < RANKING_HEADINGS; heading++) {
		AUTO(free) char *line = ranking_heading(&summary->ranking, heading, side);

		if (line)
			fprintf(summary->out, "  %s\n", line);
	}
}

/* Returns its width. */
static int write_cell(const struct summary *summary, const int64_t values[RANKING_SIDES])
{
	const struct view *view = summary->view;
	int64_t base = values[RANKING_OTHER], main = values[RANKING_MAIN];
	double share = view_percent(main, summary->ranking.total[RANKING_MAIN]);
	FILE *out = summary->out;

	if (!view->base)
		return fprintf(out, "%6.1f%% %9s  ", share, view_amount(view->profile, main).text);

	char mark = summary->ranking.is_heap || noise_is_exceeded(&summary->noise, base, main)
			    ? ' '
			    : '~';
	if (!view->slice.absolute)
		return fprintf(out, "%6.1f%% %6.1f%% %+7.1f %c ",
			       view_percent(base, summary->ranking.total[RANKING_OTHER]), share,
			       100 * noise_change(&summary->noise, base, main), mark);

	AUTO(free)
	char *change = xasprintf("%c%s", main < base ? '-' : '+',
				 view_amount(view->profile, imaxabs(main - base)).text);
	return fprintf(out, "%9s %9s %10s %c ", view_amount(view->base, base).text,
		       view_amount(view->profile, main).text, change, mark);
}

static void write_titles(const struct summary *summary, enum ranking_role role)
{
	const struct view *view = summary->view;
	const char *figures = "  SELF%      SELF   TOTAL%     TOTAL  ";

	if (view->base && view->slice.absolute)
		figures = "     BASE      SELF     CHANGE        BASE     TOTAL     CHANGE   ";
	else if (view->base)
		figures = "   BASE   SELF%  CHANGE      BASE  TOTAL%  CHANGE   ";
	fprintf(summary->out, "\n%sKIND    %s%s\n", figures, ranking_title(&summary->ranking, role),
		view->base && !summary->ranking.is_heap ? "  (~ is within sampling noise)" : "");
}

static void write_row(const struct summary *summary, const struct ranking_row *row)
{
	AUTO(free) char *label = ranking_label(row);
	struct amount jit = ranking_jit_share(&summary->ranking, row);
	const char *few = ranking_has_few_samples(&summary->ranking, row) ? FEW_SAMPLES_MARK : "";
	int used = write_cell(summary, row->self);

	used += write_cell(summary, row->total);
	used += fprintf(summary->out, "%-6s  ", view_kind_name(row->kind));

	/* On a narrow terminal, a line that wraps is better than one without a name.  A heap's path
	 * is never cut, since its start is what holds the memory. */
	int room = summary->view->columns - used - (int)(strlen(jit.text) + strlen(few));
	bool may_cut = room >= VIEW_USEFUL_ROOM && !summary->ranking.is_heap;
	AUTO(free) char *fitted = may_cut ? view_fit(label, (size_t)room) : NULL;
	fprintf(summary->out, "%s%s%s\n", fitted ? fitted : label, jit.text, few);
}

/* How many rows from `first` on have its role. */
static size_t count_role(const struct ranking_row **rows, size_t first, size_t count)
{
	size_t end = first;

	while (end < count && rows[end]->role == rows[first]->role)
		end++;
	return end - first;
}

static size_t within_limit(size_t count, size_t limit)
{
	return limit && limit < count ? limit : count;
}

static void write_comments(const struct summary *summary, const char *before)
{
	const struct profile *profile = summary->view->profile;

	for (size_t i = 0; profile_comment(profile, i); i++)
		fprintf(summary->out, "%s  %s\n", i ? "" : before, profile_comment(profile, i));
}

/* Nearly all of a heap stays as it was, and would bury the few rows that have not.  Returns how
 * many rows are left. */
static size_t drop_unchanged(const struct summary *summary, const struct ranking_row **rows)
{
	const struct view *view = summary->view;
	bool compares_bytes = summary->ranking.is_heap && view->base && view->slice.absolute;
	size_t kept = 0;

	for (size_t i = 0; i < summary->ranking.rows.count; i++)
		if (!compares_bytes ||
		    rows[i]->self[RANKING_MAIN] != rows[i]->self[RANKING_OTHER] ||
		    rows[i]->total[RANKING_MAIN] != rows[i]->total[RANKING_OTHER])
			rows[kept++] = rows[i];
	return kept;
}

static void write_table(const struct summary *summary, struct ranking_order order)
{
	const struct view *view = summary->view;
	AUTO(free) const struct ranking_row **rows = ranking_sort(&summary->ranking.rows, order);
	size_t row_count = drop_unchanged(summary, rows);
	bool has_resident = view->resident && view->resident->processes;
	int64_t whole = summary->ranking.total[RANKING_MAIN];

	/* With --by, the rows are the answer to a question, so the rest stands below them.  For
	 * endpoints, their own table is the fuller answer, and comes first. */
	bool opens_with_rows = view->slice.by != SLICE_BY_FUNCTION && !summary->ranking.is_heap;
	bool endpoints_first =
		!opens_with_rows || (view->slice.by == SLICE_BY_LABEL &&
				     !strcmp(view->slice.label, label_name(LABEL_ENDPOINT)));

	write_headings(summary, view_program(view), view->profile, RANKING_MAIN);
	if (view->base)
		write_headings(summary, "base", view->base, RANKING_OTHER);
	if (view->base && has_resident)
		resident_lines_write_growth(summary->out, view->resident, view->base_resident);
	if (!view->base && !opens_with_rows) {
		write_comments(summary, "");
		if (profile_info(view->profile)->has_requests)
			requests_write(summary->out, view);
	}
	if (!view->base && endpoints_first)
		write_endpoints(summary, whole);

	for (size_t first = 0, count; first < row_count; first += count) {
		count = count_role(rows, first, row_count);

		size_t shown = within_limit(count, view->row_limit);
		write_titles(summary, rows[first]->role);
		for (size_t i = 0; i < shown; i++)
			write_row(summary, rows[first + i]);
		requests_write_omission(summary->out, count - shown);
	}
	if (!view->base && !endpoints_first)
		write_endpoints(summary, whole);
	if (!view->base && opens_with_rows)
		write_comments(summary, "\n");
	if (has_resident)
		resident_lines_write_verdict(summary->out, view->resident, view->base_resident);
}

static void write_json_row(FILE *out, const struct ranking *ranking, const struct ranking_row *row,
			   const struct profile *profile)
{
	static const char *const roles[] = {
		[RANKING_FUNCTION] = "function", [RANKING_GARBAGE] = "garbage",
		[RANKING_CALLER] = "caller",     [RANKING_CALLEE] = "callee",
		[RANKING_LINE] = "line",
	};

	json_write_after(out, "\"name\":", json_string(row->name));
	fprintf(out, ",\"kind\":\"%s\",\"file\":", view_kind_name(row->kind));
	json_write(out, *row->file ? json_string(row->file) : json_null());
	json_write_after(out, ",\"line\":", row->line ? json_integer(row->line) : json_null());
	fprintf(out, ",\"self\":%s,\"total\":%s",
		view_number(profile, row->self[RANKING_MAIN]).text,
		view_number(profile, row->total[RANKING_MAIN]).text);
	if (*ranking_jit_share(ranking, row).text)
		fprintf(out, ",\"jit\":%s", view_number(profile, row->compiled).text);
	if (ranking_has_few_samples(ranking, row))
		fputs(",\"few_samples\":true", out);
	if (ranking->about_callers)
		fprintf(out, ",\"role\":\"%s\"", roles[row->role]);
}

void summary_write_json(FILE *out, const struct ranking *ranking, const struct view *view,
			struct ranking_order order)
{
	const struct profile *profile = view->profile, *base = view->base;
	AUTO(free) const struct ranking_row **rows = ranking_sort(&ranking->rows, order);

	json_write_after(out, "{\"unit\":", json_string(view_unit(profile)));
	fprintf(out, ",\"total\":%s", view_number(profile, ranking->total[RANKING_MAIN]).text);
	if (base)
		fprintf(out, ",\"base_total\":%s",
			view_number(base, ranking->total[RANKING_OTHER]).text);
	if (view->resident)
		resident_lines_write_json(out, "", view->resident);
	if (view->base_resident)
		resident_lines_write_json(out, "base_", view->base_resident);
	fputs(",\"rows\":[", out);
	for (size_t first = 0, count; first < ranking->rows.count; first += count) {
		count = count_role(rows, first, ranking->rows.count);
		for (size_t i = first; i < first + within_limit(count, view->row_limit); i++) {
			const struct ranking_row *row = rows[i];

			fputs(i ? ",{" : "{", out);
			write_json_row(out, ranking, row, profile);
			if (base)
				fprintf(out,
					",\"base_self\":%s,\"base_total\":%s,\"significant\":%s",
					view_number(base, row->self[RANKING_OTHER]).text,
					view_number(base, row->total[RANKING_OTHER]).text,
					ranking_is_significant(row, order.noise) ? "true"
										 : "false");
			putc('}', out);
		}
	}
	fputs("]}\n", out);
}

static void write_requests_alone(FILE *out, const struct view *view)
{
	AUTO(free) char *totals = view_totals(view->profile);
	AUTO(free) char *base_totals = view->base ? view_totals(view->base) : NULL;

	if (!view->json)
		fprintf(out, "%s: %s\n", view_program(view), totals);
	if (!view->json && view->base)
		fprintf(out, "base: %s\n", base_totals);
	if (view->base)
		requests_write_changes(out, view);
	else
		requests_write(out, view);
}

/* A server's pools mostly wait for work, which would fill the first rows.  But whoever asks about
 * certain labels or frames gets all of their time. */
bool summary_skips_idle(const struct view *view)
{
	const struct slice *slice = &view->slice;
	bool is_specific = slice->where.count || slice->focus.all.count ||
			   slice->callers.all.count || slice->by == SLICE_BY_LABEL;

	return !view->json && !view->base && !is_specific && ranking_can_skip_idle(view->profile);
}

void summary_write(FILE *out, const struct view *view)
{
	struct summary summary = { .out = out, .view = view };
	struct ranking_order order = { .by_total = view->slice.sort_by_total };

	if (view->slice.requests || view->slice.per_request) {
		write_requests_alone(out, view);
		return;
	}
	ranking_init(&summary.ranking, &view->slice, view->base != NULL);
	summary.ranking.skips_idle = summary_skips_idle(view);
	ranking_add(&summary.ranking, view->profile, RANKING_MAIN);
	if (view->base) {
		ranking_add(&summary.ranking, view->base, RANKING_OTHER);
		/* Each row compares its self time and its total. */
		noise_init(&summary.noise, view->base, view->profile, view->slice.absolute,
			   2 * (size_t)summary.ranking.rows.count);
		order.noise = &summary.noise;
	}
	if (view->json)
		summary_write_json(out, &summary.ranking, view, order);
	else
		write_table(&summary, order);
	ranking_guard(&summary.ranking);
}
