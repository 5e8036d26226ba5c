#include <string.h>

#include "base/clock.h"
#include "formats/read/import.h"
#include "formats/read/match.h"
#include "formats/request_counts.h"
#include "formats/slice/explain.h"
#include "formats/timeline.h"
#include "formats/view/memory_lines.h"
#include "src/cli/options.h"
#include "src/cli/say.h"
#include "src/cli/slice_options.h"
#include "src/export/draft.h"
#include "src/export/output.h"
#include "src/export/table_output.h"

#define COMPARE_SEVERAL \
	"put --vs between the sides: lspy report --diff before-*.pb.gz --vs after-*.pb.gz"

struct report {
	struct outputs outputs;
	char **argv;
	text_list base_paths, paths;
	bool has_versus;
	size_t glob_like; /* the number of the first --diff whose file another directly follows, or
			     0 */
	struct matcher matcher;
	struct import base, main;
};

static void report_guard(struct report *report)
{
	slice_deinit(&report->outputs.slice);
	outputs_deinit(&report->outputs);
	free(report->base_paths.items);
	free(report->paths.items);
	matcher_guard(&report->matcher);
	import_guard(&report->base);
	import_guard(&report->main);
}

static bool take_path(void *context, const char *path, struct err *err)
{
	struct report *report = context;
	const text_list *bases = &report->base_paths;
	bool follows_base = bases->count && report->argv[optind - 1] == path &&
			    report->argv[optind - 2] == bases->items[bases->count - 1];

	(void)err;
	if (follows_base && !report->glob_like)
		report->glob_like = bases->count;
	*VEC_PUSH(report->paths) = path;
	return true;
}

static bool take_versus(void *context, const char *value, struct err *err)
{
	struct report *report = context;

	(void)value;
	if (report->has_versus || !report->base_paths.count) {
		err_set_kind(err, ERR_USAGE, "--vs stands once, after --diff and its files");
		return err_hint(err, COMPARE_SEVERAL);
	}
	report->has_versus = true;
	for (size_t i = 0; i < report->paths.count; i++)
		*VEC_PUSH(report->base_paths) = report->paths.items[i];
	report->paths.count = 0;
	return true;
}

/* The shell turns `--diff before-* after-*` into one base and a list that mixes both sides.
 * Whoever repeats --diff has named each base, and the files after the last one are the other side.
 */
static bool check_sides(const struct report *report, struct err *err)
{
	size_t bases = report->base_paths.count;

	if (report->has_versus || !report->glob_like || report->paths.count == 1 ||
	    (bases > 1 && report->glob_like == bases))
		return true;
	err_set_kind(err, ERR_USAGE, "it is not clear which side of the comparison %s is on",
		     report->paths.items[0]);
	return err_hint(err, COMPARE_SEVERAL);
}

static bool parse_options(struct report *report, int argc, char **argv, struct err *err)
{
	struct outputs *outputs = &report->outputs;
	const struct option_row rows[] = {
		{ "--diff FILE", "show how the shares of time differ from FILE; repeatable",
		  .texts = &report->base_paths },
		{ "--vs", "after --diff: ends its files, and starts the other side's",
		  .take = take_versus, report },
		{ "--requests", "each endpoint's percentiles, and why its slowest are slow",
		  .flag = &outputs->slice.requests },
		{ "--per-request", "with --diff: compare each endpoint's time per request",
		  .flag = &outputs->slice.per_request },
		{ "--sample-type NAME", "which of a pprof file's values to show",
		  .text = &report->main.sample_type },
		{ .take = take_path, report },
		{ "-t, --threads", "a root frame per thread in flame graphs and folded text",
		  .flag = &outputs->thread_roots },
		options_quiet_row,
	};
	const struct option_row frame_rows[] = {
		{ "--no-native", "script frames only; native time goes to their callers",
		  .flag = &outputs->slice.no_native },
		{ "--all-frames", "also the runtime's own native frames, and whole paths",
		  .flag = &outputs->slice.all_frames },
	};
	option_table table = { 0 };

	report->argv = argv;
	table_output_add_rows(&table, &report->outputs);
	OPTION_TABLE_ADD(&table, rows);
	slice_options_add_rows(&table, &outputs->slice);
	OPTION_TABLE_ADD(&table, frame_rows);
	slice_options_add_saved_rows(&table, &outputs->slice);
	if (!command_parse(&report_command, &table, argc, argv, err) ||
	    !slice_options_check(&outputs->slice, err))
		return false;
	if (report->paths.count)
		return check_sides(report, err);
	err_set_kind(err, ERR_USAGE, "report needs a profile to read");
	return err_hint(err, "for example: lspy report profile.pb.gz");
}

static bool load(struct import *import, const char *path, struct err *err)
{
	if (!strcmp(path, "-"))
		return import_file(import, stdin, err) ||
		       err_prefix(err, "cannot read standard input");

	AUTO(fclose) FILE *file = fopen(path, "re");
	if (!file)
		return err_errno(err, "cannot read %s", path);
	return import_file(import, file, err) || err_prefix(err, "cannot read %s", path);
}

static bool load_all(struct import *import, const text_list *paths, struct err *err)
{
	for (size_t i = 0; i < paths->count; i++)
		if (!load(import, paths->items[i], err))
			return false;
	if (import->files_with_requests && import->files_with_requests < import->files) {
		say("only some of the files were recorded with --requests, so their sum has no "
		    "counts of requests");
		profile_set_has_requests(import->profile, false);
	}
	if (import->files > 1)
		memory_lines_merge(import->profile, &import->comments);
	return true;
}

/* The base comes second, so that a function that has moved is shown where it is now. */
static bool load_sides(struct report *report, struct err *err)
{
	struct import *main = &report->main, *base = &report->base;

	if (report->paths.count + report->base_paths.count > 1)
		main->matcher = base->matcher = &report->matcher;
	if (!report->base_paths.count)
		main->base = base;
	base->is_base = true;
	base->peer = main;
	base->sample_type = main->sample_type;
	if (!load_all(main, &report->paths, err) || !load_all(base, &report->base_paths, err))
		return false;
	if (main->other_types && !main->sample_type)
		say("showing %s; --sample-type chooses another: %s",
		    profile_info(main->profile)->type, main->other_types);
	return true;
}

static bool has_samples(const struct import *import, const char *what, struct err *err)
{
	return profile_sample_count(import->profile) ||
	       err_set_kind(err, ERR_NO_SAMPLES, "%s holds no samples", what);
}

static bool all_formats_compare(const struct outputs *outputs)
{
	for (size_t i = 0; i < outputs->paths.count; i++)
		if (!outputs_format(outputs, outputs->paths.items[i])->compares)
			return false;
	return outputs->paths.count || outputs_format(outputs, NULL)->compares;
}

/* Folded text with two counts brings its own base. */
static bool adopt_base(struct report *report, struct err *err)
{
	if (report->outputs.base || !report->base.profile)
		return true;
	if (report->base.files != report->main.files) {
		err_set(err, "some of the files have two counts on each line, and some have one");
		return err_hint(err, "a comparison adds up only with other comparisons");
	}
	if (all_formats_compare(&report->outputs))
		report->outputs.base = report->base.profile;
	else
		say("this format cannot show a difference, so each line's second count is taken");
	return true;
}

static bool check_absolute(const struct report *report, struct err *err)
{
	if (!report->outputs.slice.absolute)
		return true;
	if (!report->outputs.base) {
		err_set_kind(err, ERR_USAGE, "--absolute goes with --diff");
		return err_hint(err, "for example: lspy report --absolute --diff BASE FILE");
	}

	struct profile *base = report->base.profile, *main = report->main.profile;
	const struct profile_info *before = profile_info(base), *after = profile_info(main);
	if (import_match_units(base, main))
		return true;
	err_set_kind(err, ERR_USAGE, "--absolute cannot compare %s/%s with the base's %s/%s",
		     after->type, after->unit, before->type, before->unit);
	return err_hint(err, "without --absolute, their shares are compared");
}

/* `profile` may be NULL. */
static bool has_requests(const struct profile *profile, const char *what, struct err *err)
{
	if (profile && !profile_info(profile)->has_requests) {
		err_set(err, "%s has no counts of requests", what);
		return err_hint(err, "record it with --requests, into a .pb.gz file");
	}
	if (profile && !profile_requests(profile)->requests.count) {
		err_set_kind(err, ERR_NO_SAMPLES, "no request was seen to end in %s", what);
		return err_hint(err, "record it under load, and with -s if workers serve them");
	}
	return true;
}

static bool check_requests(const struct report *report, struct err *err)
{
	const struct outputs *outputs = &report->outputs;

	if (outputs->slice.per_request && !outputs->base) {
		err_set_kind(err, ERR_USAGE, "--per-request goes with --diff");
		return err_hint(err, "for example: lspy report --per-request --diff BASE FILE");
	}
	if (!outputs->slice.requests && !outputs->slice.per_request)
		return true;
	return has_requests(report->main.profile, "the profile", err) &&
	       has_requests(outputs->base, "the base", err);
}

/* `profile` may be NULL. */
static bool check_timeline(const struct outputs *outputs, const struct profile *profile,
			   const char *what, struct err *err)
{
	if (!profile || (!outputs->slice.has_stretch && !outputs_need_timeline(outputs)))
		return true;

	enum timeline_coverage coverage = timeline_coverage(profile);
	if (coverage == TIMELINE_NONE && outputs->slice.has_stretch) {
		err_set(err, "%s has no timeline, which --from and --to need", what);
		return err_hint(err, "record it with --timeline");
	}
	if (coverage == TIMELINE_NONE)
		say("%s was recorded without --timeline, so its samples are in no order of time",
		    what);
	if (coverage == TIMELINE_PART)
		say("only a part of %s is on its timeline, which ends at %.1f s; the rest is left "
		    "out",
		    what, (double)timeline_length_ns(profile) / NS_PER_SECOND);
	return true;
}

static bool prepare_slice(struct report *report, struct err *err)
{
	struct outputs *outputs = &report->outputs;
	AUTO(strpool_deinit) struct strpool keys = { 0 };

	explain_collect_labels(&keys, report->main.profile);
	if (outputs->base)
		explain_collect_labels(&keys, outputs->base);
	/* A leak is a number of bytes, and not a share. */
	outputs->slice.absolute |= outputs->base && profile_is_heap(outputs->base) &&
				   profile_is_heap(report->main.profile);
	return explain_prepare(&outputs->slice, &keys, err) && check_absolute(report, err) &&
	       check_requests(report, err) &&
	       check_timeline(outputs, report->main.profile, "the profile", err) &&
	       check_timeline(outputs, outputs->base, "the base", err);
}

static bool make_report(struct report *report, int argc, char **argv, struct err *err)
{
	if (!parse_options(report, argc, argv, err))
		return false;
	table_output_choose_default(&report->outputs);
	draft_remove_on_signals();
	if (!outputs_check(&report->outputs, err) || !load_sides(report, err))
		return false;
	if (report->base_paths.count) {
		report->outputs.base = report->base.profile;
		if (!outputs_check(&report->outputs, err))
			return false;
	}
	if (!adopt_base(report, err))
		return false;
	if (report->outputs.base && !has_samples(&report->base, "the base", err))
		return false;
	return has_samples(&report->main, "the profile", err) && prepare_slice(report, err) &&
	       outputs_save(&report->outputs, report->main.profile, "lspy-report", err);
}

static int run(int argc, char **argv)
{
	AUTO(report) struct report report = { .outputs.no_rescue = true };
	struct err err;

	return make_report(&report, argc, argv, &err) ? 0 : say_error(&err);
}

const struct command report_command = {
	.name = "report",
	.summary = "slice, convert, merge or compare profiles",
	.usage = "Usage: lspy report [options] FILE...\n"
		 "\n"
		 "Slices, converts, merges or compares profiles.  A FILE is pprof (from any tool) "
		 "or\n"
		 "folded text, gzipped or not; - is standard input.  Without -f or -o it prints a "
		 "summary.\n",
	.ending = "Examples:\n"
		  "  lspy report profile.pb.gz\n"
		  "  lspy report --by package profile.pb.gz\n"
		  "  lspy report --app --by line --where vm_state=gc profile.pb.gz\n"
		  "  lspy report --requests requests.pb.gz\n"
		  "  lspy report -o day.html profiles/*.pb.gz\n"
		  "  lspy report --diff before.pb.gz -o change.svg after.pb.gz\n"
		  "  lspy report --diff before-*.pb.gz --vs after-*.pb.gz\n",
	.run = run,
};
