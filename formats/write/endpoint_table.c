#include "formats/write/endpoint_table.h"

#include <string.h>
#include <sys/param.h>

#include "base/label_rules.h"
#include "base/table.h"

enum {
	ROWS_MAX = 10,
};

enum part {
	PART_CPU,
	PART_GC,
	PART_GVL,
	PART_WAIT,
	PART_COUNT,
};

struct row {
	const char *endpoint; /* Equal texts of a profile have one address. */
	int64_t total, parts[PART_COUNT];
};

static enum part part_of(const struct profile_sample *sample)
{
	const char *wait = profile_sample_label(sample, label_name(LABEL_WAIT));
	const char *state = profile_sample_label(sample, label_name(LABEL_VM_STATE));

	if (wait)
		return strcmp(wait, WAIT_GVL) == 0 ? PART_GVL : PART_WAIT;
	return state && !strcmp(state, VM_STATE_GC) ? PART_GC : PART_CPU;
}

/* Returns whether any of them ran Ruby, which alone has a GVL. */
static bool add_samples(struct table *rows, const struct profile *profile)
{
	AUTO(profile_cursor) struct profile_cursor cursor = { 0 };
	const struct profile_sample *sample = &cursor.sample;
	bool has_gvl = false;

	while (profile_next(profile, &cursor)) {
		struct row key = { .endpoint = profile_sample_label(sample,
								    label_name(LABEL_ENDPOINT)) };

		if (!key.endpoint)
			continue;

		struct row *row = table_at(rows, table_intern(rows, &key));
		row->total += sample->amount;
		row->parts[part_of(sample)] += sample->amount;

		const char *runtime = profile_sample_label(sample, label_name(LABEL_RUNTIME));
		has_gvl |= row->parts[PART_GVL] || (runtime && !strcmp(runtime, "ruby"));
	}
	return has_gvl;
}

static int compare_rows(const void *left, const void *right)
{
	const struct row *a = left, *b = right;

	if (a->total != b->total)
		return a->total < b->total ? 1 : -1;
	return strcmp(a->endpoint, b->endpoint);
}

static void write_row(FILE *out, const struct view *view, const struct row *row,
		      const bool has_part[PART_COUNT])
{
	int64_t whole = profile_info(view->profile)->total;
	int used = fprintf(out, "%6.1f%% %9s", view_percent(row->total, whole),
			   view_amount(view->profile, row->total).text);

	for (size_t part = 0; part < PART_COUNT; part++)
		if (has_part[part])
			used += fprintf(out, " %6.1f%%",
					view_percent(row->parts[part], row->total));
	used += fprintf(out, "  ");

	int room = view->columns - used;
	AUTO(free)
	char *fitted = room >= VIEW_USEFUL_ROOM ? view_fit(row->endpoint, (size_t)room) : NULL;
	fprintf(out, "%s\n", fitted ? fitted : row->endpoint);
}

void endpoint_table_write(FILE *out, const struct view *view)
{
	AUTO(table_deinit) struct table rows = TABLE_OF(struct row, total);
	bool has_waits = profile_is_wall_time(view->profile);
	bool is_time = profile_is_time(view->profile);
	bool has_gvl = add_samples(&rows, view->profile);
	const bool has_part[PART_COUNT] = { [PART_CPU] = is_time,
					    [PART_GC] = is_time,
					    [PART_GVL] = has_waits && has_gvl,
					    [PART_WAIT] = has_waits };

	if (!rows.count)
		return;
	qsort(table_at(&rows, 1), rows.count, sizeof(struct row), compare_rows);

	uint32_t shown = view->row_limit ? MIN(rows.count, ROWS_MAX) : rows.count;
	if (is_time)
		fprintf(out, "\n  SHARE      TIME     CPU      GC%s%s  ENDPOINT\n",
			has_part[PART_GVL] ? "     GVL" : "", has_waits ? "    WAIT" : "");
	else
		fputs("\n  SHARE    AMOUNT  ENDPOINT\n", out);
	for (uint32_t id = 1; id <= shown; id++)
		write_row(out, view, table_at(&rows, id), has_part);
	if (shown < rows.count)
		fprintf(out, "... and %u more; --limit 0 shows all\n", rows.count - shown);
}
