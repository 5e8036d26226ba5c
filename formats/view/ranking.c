#include "formats/view/ranking.h"

#include <string.h>

#include "base/label_rules.h"
#include "formats/slice/paths.h"

/* In percent.  A smaller part of a heading would be printed as 0.0%. */
#define LEAST_SHARE 0.05

static const struct {
	const char *title;
	const char *rest; /* what the time of the other samples is called, or NULL */
	uint32_t parts_max;
} headings[RANKING_HEADINGS] = {
	[RANKING_STATES] = { "VM state", "outside a VM", 8 },
	[RANKING_WAITS] = { "Waiting", "running", 8 },
	[RANKING_PACKAGES] = { "Packages", NULL, 6 },
};

/* The adding of one profile, and the sample that it has come to. */
struct adding {
	struct ranking *ranking;
	const struct profile *profile;
	enum ranking_side side;
	const struct profile_sample *sample;
	uint32_t (*row_ids)[RANKING_ROLES]; /* by location */
};

void ranking_init(struct ranking *ranking, const struct slice *slice, bool compares)
{
	*ranking = (struct ranking){
		.by = slice->by,
		.label = slice->label,
		.about_callers = slice->callers.all.count > 0,
		.compares = compares,
		.rows = TABLE_OF(struct ranking_row, file),
	};
	for (size_t i = 0; i < RANKING_HEADINGS; i++)
		ranking->headings[i] = TABLE_OF(struct ranking_row, file);
}

void ranking_guard(struct ranking *ranking)
{
	table_deinit(&ranking->rows);
	for (size_t i = 0; i < RANKING_HEADINGS; i++)
		table_deinit(&ranking->headings[i]);
	strpool_deinit(&ranking->texts);
}

static const struct profile_function *function_at(const struct adding *adding, size_t level)
{
	return profile_function_at(adding->profile, adding->sample->locations[level]);
}

bool ranking_splits_by_file(const struct profile_function *function, bool compares)
{
	/* Every required Ruby file has a function of this name. */
	bool is_top_level = strstr(function->name, "<top (required)>");

	return is_top_level || (profile_is_script(function->kind) && !compares);
}

static uint32_t find_row(struct adding *adding, size_t level, enum ranking_role role)
{
	struct ranking *ranking = adding->ranking;
	const struct profile_function *function = function_at(adding, level);
	bool is_line = ranking->by == SLICE_BY_LINE || role == RANKING_LINE;
	struct ranking_row row = {
		.name = strpool_intern(&ranking->texts, function->name),
		.role = role,
		.file = strpool_intern(&ranking->texts, function->file),
		.kind = function->kind,
	};

	if (is_line || ranking_splits_by_file(function, ranking->compares))
		row.own_file = row.file;
	if (is_line)
		row.line =
			profile_location(adding->profile, adding->sample->locations[level])->line;
	return table_intern(&ranking->rows, &row);
}

static void add_to_row(struct adding *adding, struct ranking_row *row, bool is_self)
{
	if (is_self)
		row->self[adding->side] += adding->sample->amount;
	if (row->last_sample == adding->ranking->samples)
		return;
	row->total[adding->side] += adding->sample->amount;
	if (adding->side == RANKING_MAIN)
		row->sample_count += adding->sample->count;
	row->last_sample = adding->ranking->samples;
}

/* `level` counts from the leaf. */
static void add_frame(struct adding *adding, size_t level, enum ranking_role role, bool is_self)
{
	uint32_t location = adding->sample->locations[level];
	uint32_t *id = &adding->row_ids[location][role];
	bool compiled = profile_location(adding->profile, location)->compiled;

	if (!*id)
		*id = find_row(adding, level, role);

	struct ranking_row *row = table_at(&adding->ranking->rows, *id);
	add_to_row(adding, row, is_self);
	if (compiled && is_self && adding->side == RANKING_MAIN)
		row->compiled += adding->sample->amount;
	adding->ranking->has_jit |= compiled;
}

/* A caller's self time is that of the function asked about, when called from there. */
static void add_neighbours(struct adding *adding, size_t level)
{
	uint32_t location = adding->sample->locations[level];

	if (level + 1 < adding->sample->depth && !function_at(adding, level + 1)->asked_about)
		add_frame(adding, level + 1, RANKING_CALLER, level == 0);
	if (level && !function_at(adding, level - 1)->asked_about)
		add_frame(adding, level - 1, RANKING_CALLEE, level == 1);
	if (profile_location(adding->profile, location)->line)
		add_frame(adding, level, RANKING_LINE, level == 0);
}

static bool is_garbage(const struct adding *adding)
{
	return adding->ranking->is_heap &&
	       !strcmp(function_at(adding, adding->sample->depth - 1)->name, MARKER_GARBAGE);
}

static void add_frames(struct adding *adding)
{
	for (size_t level = 0; level < adding->sample->depth; level++) {
		if (adding->ranking->about_callers) {
			if (!function_at(adding, level)->asked_about)
				continue;
			add_neighbours(adding, level);
		}
		add_frame(adding, level, is_garbage(adding) ? RANKING_GARBAGE : RANKING_FUNCTION,
			  level == 0);
	}
}

/* Adds to a row that is known by its name alone, and returns it; NULL without a name. */
static struct ranking_row *add_named(struct adding *adding, struct table *rows, const char *name)
{
	if (!name)
		return NULL;

	struct ranking_row key = {
		.name = strpool_intern(&adding->ranking->texts, name),
		.file = "",
		.kind = PROFILE_MARKER,
	};
	struct ranking_row *row = table_get_or_add(rows, &key);

	add_to_row(adding, row, true);
	return row;
}

/* A builtin has none, and counts for its caller's. */
static const char *package_of_leaf(const struct adding *adding)
{
	for (size_t level = 0; level < adding->sample->depth; level++)
		if (*function_at(adding, level)->package)
			return function_at(adding, level)->package;
	return NULL;
}

const char *ranking_wait_name(const char *label)
{
	static const char *const names[][2] = {
		{ WAIT_GVL, "GVL wait" },
		{ WAIT_LOCK, "lock wait" },
		{ WAIT_CPU, "run queue" },
		{ WAIT_SLEEP_OR_IO, "sleep or I/O" },
	};

	for (size_t i = 0; label && i < ARRAY_SIZE(names); i++)
		if (!strcmp(label, names[i][0]))
			return names[i][1];
	return label;
}

bool ranking_can_skip_idle(const struct profile *profile)
{
	AUTO(profile_cursor) struct profile_cursor cursor = { .labels_only = true };

	while (profile_is_wall_time(profile) && profile_next(profile, &cursor))
		if (profile_sample_is_in_request(&cursor.sample))
			return true;
	return false;
}

bool ranking_is_idle(const struct profile *profile, const struct profile_sample *sample)
{
	const char *wait = profile_sample_wait(profile, sample);

	return wait && !strcmp(wait, WAIT_SLEEP_OR_IO) && !profile_sample_is_in_request(sample);
}

void ranking_add(struct ranking *ranking, const struct profile *profile, enum ranking_side side)
{
	AUTO(profile_cursor) struct profile_cursor cursor = { 0 };
	const struct profile_sample *sample = &cursor.sample;
	struct adding adding = { ranking, profile, side, sample, NULL };

	ranking->is_heap = profile_is_heap(profile);
	if (side == RANKING_MAIN && profile_is_time(profile))
		ranking->period_ns = profile_info(profile)->period;
	adding.row_ids = xcalloc(profile_location_count(profile) + 1, sizeof *adding.row_ids);
	while (profile_next(profile, &cursor)) {
		if (ranking->skips_idle && ranking_is_idle(profile, sample)) {
			ranking->idle += sample->amount;
			continue;
		}
		ranking->samples++;
		ranking->total[side] += sample->amount;
		add_named(&adding, &ranking->headings[RANKING_STATES],
			  profile_sample_get(sample, LABEL_VM_STATE));
		add_named(&adding, &ranking->headings[RANKING_WAITS],
			  ranking_wait_name(profile_sample_wait(profile, sample)));
		add_named(&adding, &ranking->headings[RANKING_PACKAGES], package_of_leaf(&adding));
		if (ranking->by == SLICE_BY_LABEL) {
			AUTO(free) char *name = slice_label_name(sample, ranking->label);

			add_named(&adding, &ranking->rows, name)->is_rest =
				!profile_sample_label(sample, ranking->label);
		} else {
			add_frames(&adding);
		}
	}
	free(adding.row_ids);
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
	for (size_t i = 0; i < RANKING_HEADINGS; i++)
		clear_rows(&ranking->headings[i], side);
	ranking->total[side] = 0;
}

static void append_share(char **line, const char *separator, const char *name, double percent)
{
	AUTO(free) char *before = *line;

	*line = xasprintf("%s%s%s %.1f%%", before, separator, name, percent);
}

char *ranking_heading(const struct ranking *ranking, enum ranking_heading heading,
		      enum ranking_side side)
{
	const struct table *table = &ranking->headings[heading];
	AUTO(free)
	const struct ranking_row **parts =
		ranking_sort(table, (struct ranking_order){ .side = side });
	int64_t whole = ranking->total[side], rest = whole;

	if (ranking->is_heap || !table->count ||
	    view_percent(parts[0]->self[side], whole) < LEAST_SHARE)
		return NULL;

	char *line = xstrdup(headings[heading].title);
	for (uint32_t i = 0; i < table->count; i++) {
		int64_t time = parts[i]->self[side];

		if (view_percent(time, whole) >= LEAST_SHARE && i < headings[heading].parts_max)
			append_share(&line, i ? ", " : ": ", parts[i]->name,
				     view_percent(time, whole));
		rest -= time;
	}
	if (view_percent(rest, whole) >= LEAST_SHARE && headings[heading].rest)
		append_share(&line, ", ", headings[heading].rest, view_percent(rest, whole));
	return line;
}

char *ranking_label(const struct ranking_row *row)
{
	if (*row->file && row->line)
		return path_name_with_line(row->name, row->file, row->line);
	if (*row->file && row->kind != PROFILE_LUA && row->file != row->name &&
	    !path_within_name(row->name, row->file))
		return xasprintf("%s  %s", row->name, row->file);
	return xstrdup(row->name);
}

struct amount ranking_jit_share(const struct ranking *ranking, const struct ranking_row *row)
{
	struct amount share = { "" };
	bool can_be_compiled = profile_is_script(row->kind) && (*row->file || row->compiled);

	if (ranking->has_jit && can_be_compiled && row->self[RANKING_MAIN] &&
	    row->role != RANKING_CALLER)
		snprintf(share.text, sizeof share.text, "  [jit %.0f%%]",
			 view_percent(row->compiled, row->self[RANKING_MAIN]));
	return share;
}

bool ranking_rests_on_few(const struct ranking *ranking, int64_t ns, int64_t sample_count)
{
	enum {
		HANDFUL = 10,
		MANY = 2 * HANDFUL,
	};

	return ranking->period_ns > 0 && sample_count < HANDFUL && ns / ranking->period_ns >= MANY;
}

bool ranking_has_few_samples(const struct ranking *ranking, const struct ranking_row *row)
{
	return row->kind != PROFILE_MARKER &&
	       ranking_rests_on_few(ranking, row->total[RANKING_MAIN], row->sample_count);
}

const char *ranking_title(const struct ranking *ranking, enum ranking_role role)
{
	static const char *const by_role[] = {
		[RANKING_GARBAGE] = "NOT YET COLLECTED",
		[RANKING_CALLER] = "CALLED BY",
		[RANKING_CALLEE] = "CALLS",
		[RANKING_LINE] = "HOTTEST LINES",
	};
	static const char *const by_grouping[] = {
		[SLICE_BY_FUNCTION] = "FUNCTION", [SLICE_BY_LINE] = "FUNCTION AND LINE",
		[SLICE_BY_FILE] = "FILE",         [SLICE_BY_PACKAGE] = "PACKAGE",
		[SLICE_BY_LABEL] = "LABEL",
	};

	if (role == RANKING_FUNCTION && ranking->is_heap)
		return "PATH OR CLASS";
	return role == RANKING_FUNCTION ? by_grouping[ranking->by] : by_role[role];
}
