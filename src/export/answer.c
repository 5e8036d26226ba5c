#include "src/export/answer.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/label_rules.h"
#include "formats/write/requests.h"
#include "src/cli/say.h"

/* A row with less of the profile than this does not matter. */
#define LEAST_PERCENT 1.0

enum {
	ROWS_SHOWN = 5,
};

bool answer_is_wanted(const struct outputs *outputs)
{
	for (size_t i = 0; i < outputs->paths.count; i++)
		if (!strcmp(outputs->paths.items[i], "-") &&
		    outputs_format(outputs, "-") == format_named("summary"))
			return false;
	return isatty(STDERR_FILENO);
}

static int terminal_columns(void)
{
	struct winsize window;

	return ioctl(STDERR_FILENO, TIOCGWINSZ, &window) ? 0 : window.ws_col;
}

static void write_row(FILE *out, const struct view *view, const struct ranking *ranking,
		      const struct ranking_row *row)
{
	int64_t self = row->self[RANKING_MAIN];
	int used = fprintf(out, "%6.1f%% %9s  ", view_percent(self, ranking->total[RANKING_MAIN]),
			   view_amount(view->profile, self).text);
	AUTO(free)
	char *label = cause_text(&(struct cause){ row->name, row->file, row->line }, NULL,
				 view->columns - used);

	fprintf(out, "%s\n", label);
}

/* Each table is the top of what `lspy report` shows for the same slice. */
static void write_table(FILE *out, const struct profile *profile, const struct slice *slice,
			const char *title)
{
	struct slice_outcome outcome = { 0 };
	AUTO(profile_destroy)
	struct profile *sliced = slice_apply(slice, SLICE_FOR_TABLE, profile, NULL, &outcome);
	const struct view view = { .profile = sliced, .columns = terminal_columns() };
	AUTO(ranking) struct ranking ranking;

	ranking_init(&ranking, slice, false);
	ranking.skips_idle = ranking_can_skip_idle(sliced);
	ranking_add(&ranking, sliced, RANKING_MAIN);
	if (slice->app && !outcome.app_matched)
		return;

	AUTO(free)
	const struct ranking_row **rows = ranking_sort(&ranking.rows, (struct ranking_order){ 0 });
	fprintf(out, "\n  SELF%%      SELF  %s%s\n", title,
		ranking.idle ? " (without idle threads)" : "");
	for (size_t i = 0, shown = 0; i < ranking.rows.count && shown < ROWS_SHOWN; i++) {
		double percent =
			view_percent(rows[i]->self[RANKING_MAIN], ranking.total[RANKING_MAIN]);

		if (shown && percent < LEAST_PERCENT)
			break;
		/* What is outside the application is no line of the user's. */
		if (slice->app && rows[i]->kind == PROFILE_MARKER)
			continue;
		write_row(out, &view, &ranking, rows[i]);
		shown++;
	}
}

static void write_requests(FILE *out, const struct profile *profile, const struct slice *slice)
{
	AUTO(profile_destroy)
	struct profile *sliced = slice_apply(slice, SLICE_FOR_TABLE, profile, NULL, NULL);

	requests_write_brief(out, &(struct view){ .profile = sliced,
						  .slice.requests = true,
						  .row_limit = ROWS_SHOWN,
						  .columns = terminal_columns() });
}

static bool has_scripts(const struct profile *profile)
{
	for (uint32_t id = 1; id <= profile_function_count(profile); id++)
		if (profile_is_script(profile_function(profile, id)->kind))
			return true;
	return false;
}

void answer_say_rows(const struct outputs *outputs, const struct profile *profile)
{
	const struct slice functions = { .all_frames = outputs->slice.all_frames };
	const struct slice own_lines = { .app = true, .by = SLICE_BY_LINE };
	AUTO(free) char *text = NULL;
	size_t size;
	FILE *out = xopen_memstream(&text, &size);

	if (profile_info(profile)->has_requests)
		write_requests(out, profile, &functions);
	if (!ftell(out))
		write_table(out, profile, &functions, "FUNCTION");
	if (has_scripts(profile))
		write_table(out, profile, &own_lines,
			    "YOUR LINE, WITH THE LIBRARIES THAT IT CALLS");
	fputc('\n', out);
	fclose(out);
	say_lines(text);
}

/* A malloc'd path that `lspy report` can read; NULL if none was written. */
static char *saved_profile(const struct outputs *outputs, const char *default_stem)
{
	const struct format *pprof = format_named("pprof");
	struct stat status;

	if (!outputs->paths.count && outputs_format(outputs, NULL) == pprof)
		return xasprintf("%s%s", default_stem, pprof->suffixes[0]);
	for (size_t i = 0; i < outputs->paths.count; i++) {
		const char *path = outputs->paths.items[i];

		if (outputs_format(outputs, path) == pprof && !lstat(path, &status) &&
		    S_ISREG(status.st_mode))
			return xstrdup(path);
	}
	return NULL;
}

/* The first step that applies is offered. */
static const struct step {
	enum label_key label; /* It applies if a sample has this, */
	const char *value;    /* with this value unless it is NULL. */
	const char *options, *purpose;
} steps[] = {
	{ LABEL_QUERY_RUNS, "repeated", "--where query_runs=repeated --by query", "N+1 queries" },
	{ LABEL_PEER, NULL, "--by peer", "which upstream or server is waited for" },
	{ LABEL_ENDPOINT, NULL, "--by endpoint", "the time of each endpoint" },
};

static bool applies(const struct step *step, const struct profile *profile)
{
	AUTO(profile_cursor) struct profile_cursor cursor = { 0 };

	while (profile_next(profile, &cursor)) {
		const char *value = profile_sample_get(&cursor.sample, step->label);

		if (value && (!step->value || !strcmp(value, step->value)))
			return true;
	}
	return false;
}

void answer_say_next(const struct outputs *outputs, const struct profile *profile,
		     const char *default_stem)
{
	AUTO(free) char *path = saved_profile(outputs, default_stem);
	const struct step *step = steps;

	if (!path) {
		say("next: record with -o profile.pb.gz too, which `lspy report` can filter and "
		    "compare");
		return;
	}

	AUTO(free) char *word = output_quote_path(path);
	while (step < steps + ARRAY_SIZE(steps) && !applies(step, profile))
		step++;
	if (step < steps + ARRAY_SIZE(steps))
		say("next: lspy report %s %s  # %s", step->options, word, step->purpose);
	else
		say("next: lspy report %s  # all rows", word);
	say("  or: lspy report -o profile.html %s  # a page with the flame graph", word);
}
