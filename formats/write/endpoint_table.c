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

static bool is_collecting(const struct profile *profile, const struct profile_sample *sample)
{
	const char *state = profile_sample_label(sample, label_name(LABEL_VM_STATE));

	for (size_t level = 0; level < sample->depth; level++) {
		uint32_t id = profile_location(profile, sample->locations[level])->function;
		const struct profile_function *function = profile_function(profile, id);

		if (function->kind == PROFILE_MARKER && !strcmp(function->name, MARKER_GC))
			return true;
	}
	return state && !strcmp(state, VM_STATE_GC);
}

static enum part part_of(const struct profile *profile, const struct profile_sample *sample)
{
	const char *wait = profile_sample_label(sample, label_name(LABEL_WAIT));

	if (wait)
		return strcmp(wait, WAIT_GVL) == 0 ? PART_GVL : PART_WAIT;
	return is_collecting(profile, sample) ? PART_GC : PART_CPU;
}

static void add_samples(struct table *rows, const struct profile *profile)
{
	AUTO(profile_cursor) struct profile_cursor cursor = { 0 };
	const struct profile_sample *sample = &cursor.sample;

	while (profile_next(profile, &cursor)) {
		struct row key = { .endpoint = profile_sample_label(sample,
								    label_name(LABEL_ENDPOINT)) };

		if (!key.endpoint)
			continue;

		struct row *row = table_at(rows, table_intern(rows, &key));
		row->total += sample->amount;
		row->parts[part_of(profile, sample)] += sample->amount;
	}
}

static int compare_rows(const void *left, const void *right)
{
	const struct row *a = left, *b = right;

	if (a->total != b->total)
		return a->total < b->total ? 1 : -1;
	return strcmp(a->endpoint, b->endpoint);
}

static void write_row(FILE *out, const struct view *view, const struct row *row, size_t parts)
{
	int64_t whole = profile_info(view->profile)->total;
	int used = fprintf(out, "%6.1f%% %9s", view_percent(row->total, whole),
			   view_amount(view->profile, row->total).text);

	for (size_t part = 0; part < parts; part++)
		used += fprintf(out, " %6.1f%%", view_percent(row->parts[part], row->total));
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
	size_t time_parts = has_waits ? PART_COUNT : PART_GVL;

	add_samples(&rows, view->profile);
	if (!rows.count)
		return;
	qsort(table_at(&rows, 1), rows.count, sizeof(struct row), compare_rows);

	uint32_t shown = view->row_limit ? MIN(rows.count, ROWS_MAX) : rows.count;
	if (is_time)
		fprintf(out, "\n  SHARE      TIME     CPU      GC%s  ENDPOINT\n",
			has_waits ? "     GVL    WAIT" : "");
	else
		fputs("\n  SHARE    AMOUNT  ENDPOINT\n", out);
	for (uint32_t id = 1; id <= shown; id++)
		write_row(out, view, table_at(&rows, id), is_time ? time_parts : 0);
	if (shown < rows.count)
		fprintf(out, "... and %u more; --limit 0 shows all\n", rows.count - shown);
}
