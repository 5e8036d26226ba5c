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

struct row {
	const char *endpoint; /* Equal texts of a profile have one address. */
	int64_t total, parts[PART_COUNT];
};

static enum part part_of(const struct profile *profile, const struct profile_sample *sample)
{
	const char *wait = profile_sample_wait(profile, sample);
	const char *state = profile_sample_label(sample, label_name(LABEL_VM_STATE));
	bool is_collecting = state && !strcmp(state, VM_STATE_GC);

	if (!wait)
		return is_collecting ? PART_GC : PART_CPU;
	for (enum part part = PART_QUEUE; part < PART_UNKNOWN; part++)
		if (!strcmp(wait, columns[part].wait))
			return part;
	return is_collecting ? PART_GC : PART_UNKNOWN;
}

/* Notes the parts that occur, and the GVL if Ruby does. */
static void add_samples(struct table *rows, const struct profile *profile,
			bool has_part[PART_COUNT])
{
	AUTO(profile_cursor) struct profile_cursor cursor = { 0 };
	const struct profile_sample *sample = &cursor.sample;

	while (profile_next(profile, &cursor)) {
		struct row key = { .endpoint = profile_sample_label(sample,
								    label_name(LABEL_ENDPOINT)) };

		if (!key.endpoint)
			continue;

		struct row *row = table_get_or_add(rows, &key);
		enum part part = part_of(profile, sample);
		row->total += sample->amount;
		row->parts[part] += sample->amount;
		has_part[part] = true;

		const char *runtime = profile_sample_label(sample, label_name(LABEL_RUNTIME));
		has_part[PART_GVL] |= runtime && !strcmp(runtime, "ruby");
	}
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

void endpoint_table_write(FILE *out, const struct view *view)
{
	AUTO(table_deinit) struct table rows = TABLE_OF(struct row, total);
	bool has_part[PART_COUNT] = { false };

	add_samples(&rows, view->profile, has_part);
	if (!rows.count)
		return;
	choose_columns(view->profile, has_part);
	qsort(table_at(&rows, 1), rows.count, sizeof(struct row), compare_rows);

	fprintf(out, "\n  SHARE %9s", profile_is_time(view->profile) ? "TIME" : "AMOUNT");
	for (enum part part = 0; part < PART_COUNT; part++)
		if (has_part[part])
			fprintf(out, " %7s", columns[part].heading);
	fputs("  ENDPOINT\n", out);

	uint32_t shown = view->row_limit ? MIN(rows.count, ROWS_MAX) : rows.count;
	for (uint32_t id = 1; id <= shown; id++)
		write_row(out, view, table_at(&rows, id), has_part);
	if (shown < rows.count)
		fprintf(out, "... and %u more; --limit 0 shows all\n", rows.count - shown);
}
