/* record.c - `lspy record`: sample, then write a profile. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "src/child/spawn.h"
#include "src/cli/say.h"
#include "src/export/answer.h"
#include "src/export/continuous.h"
#include "src/sampling/session.h"

#define PROGRESS_EVERY_NS (500 * NS_PER_MS)

struct record {
	struct sample_options options;
	struct outputs outputs;
	struct continuous_options continuous;
	struct session *session;
	bool wants_timeline, wants_allocations;
	time_t named_at; /* the time in the last default file name */
};

static bool parse(struct record *record, int argc, char **argv, struct err *err)
{
	struct outputs *outputs = &record->outputs;
	struct continuous_options *continuous = &record->continuous;
	const struct option_row output_rows[] = {
		{ "-o, --output FILE",
		  "repeatable; - is standard output\n(default: lspy-PROGRAM-PID-TIME.pb.gz)",
		  .texts = &outputs->paths },
		{ "-f, --format F",
		  "pprof, html, flamegraph, folded, speedscope, summary or firefox\n"
		  "(default: by the file's suffix, else pprof)",
		  OUTPUT_FORMAT_CHOICES, .text = &outputs->format },
		{ "--timeline", "keep the time of each sample; firefox implies it",
		  .flag = &record->wants_timeline },
		{ "--allocations", "estimate who allocates, instead of who takes time",
		  .flag = &record->wants_allocations },
		{ "-t, --threads", "a root frame per thread in flame graphs and folded text",
		  .flag = &outputs->thread_roots },
	};
	const struct option_row continuous_rows[] = {
		{ .help = "Continuous profiling:" },
		{ "--every T", "a file for each period, with the time in its name",
		  .duration_ns = &continuous->every_ns },
		{ "--keep N", "delete all but the last N periods", .count = &continuous->keep },
		{ "--push URL", "send each period to Pyroscope (default: every 10s)",
		  .text = &continuous->url },
		{ "--label KEY=VALUE", "put this label on every sample; repeatable",
		  .take = continuous_add_label, continuous },
	};
	option_table table = { 0 };

	OPTION_TABLE_ADD(&table, output_rows);
	options_add_sample_rows(&table, &record->options);
	OPTION_TABLE_ADD(&table, continuous_rows);
	if (!command_parse(&record_command, &table, argc, argv, err))
		return false;
	for (size_t i = 0; i < record->options.chosen.count; i++)
		if (!continuous_check_chosen(continuous, record->options.chosen.items[i].name,
					     record->options.chosen.count, err))
			return false;
	record->outputs.slice.all_frames = record->options.capture.filter == FRAMES_ALL;
	return options_take_command(&record->options, argc, argv, err);
}

/* lspy-PROGRAM-PID.  The target chooses its name, so only tame characters are kept. */
static char *name_prefix(struct session *session)
{
	struct session_stats stats = session_stats(session);
	char *prefix = xasprintf("lspy-%s-%d", stats.program, stats.first_pid);

	for (char *c = prefix; *c; c++)
		if (!isalnum((unsigned char)*c) && !strchr("-+.", *c))
			*c = '_';
	return prefix;
}

static char *default_stem(struct record *record)
{
	AUTO(free) char *prefix = name_prefix(record->session);
	time_t now = time(NULL);
	char stamp[32];
	struct tm local;

	/* Two saves within a second must not share a name. */
	record->named_at = now > record->named_at ? now : record->named_at + 1;
	strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", localtime_r(&record->named_at, &local));
	return xasprintf("%s-%s", prefix, stamp);
}

static int save(struct record *record)
{
	struct profile *profile = session_profile(record->session);
	struct session_stats stats = session_stats(record->session);
	AUTO(free) char *stem = default_stem(record);
	struct outputs outputs = record->outputs;
	struct err err;

	outputs.is_interim = !stats.is_over;
	continuous_label(&record->continuous, profile);
	session_say_notices(record->session);
	if (!stats.samples) {
		session_explain_empty(record->session, &err);
		return say_error(&err);
	}
	session_say_totals(record->session);
	if (!profile_sample_count(profile) && record->wants_allocations) {
		err_set_kind(&err, ERR_NO_SAMPLES, "no Lua or Ruby was seen to allocate in %s",
			     stats.program);
		err_hint(&err, "record for longer, and under load");
		return say_error(&err);
	}

	bool answers = stats.is_over && answer_is_wanted(&outputs);
	outputs.no_pprof_hint = answers;
	if (!outputs_save(&outputs, profile, stem, &err))
		return say_error(&err);
	if (answers) {
		answer_say_rows(&outputs, profile);
		answer_say_next(&outputs, profile, stem);
	}
	return 0;
}

/* A line that is redrawn would erase the command's prompt, and run into its output. */
static bool shares_terminal(const struct record *record)
{
	return record->options.command && isatty(STDOUT_FILENO);
}

static void show_progress(struct record *record)
{
	session_say_notices(record->session);
	if (shares_terminal(record))
		return;

	struct session_stats stats = session_stats(record->session);
	say_progress("%s (%d): %" PRId64 " samples in %.0f s; Ctrl-C saves the profile",
		     stats.program, stats.first_pid, stats.samples,
		     (double)stats.elapsed_ns / NS_PER_SECOND);
}

/* Returns how many samples the period had.  One without any is saved too, unless it is the last,
 * which may have lasted no time at all. */
static int64_t end_period(struct record *record, struct continuous *continuous, bool last)
{
	AUTO(profile_destroy) struct profile *profile = session_take_profile(record->session);
	int64_t samples = profile_info(profile)->count;
	if (profile_sample_count(profile) || !last)
		continuous_submit(continuous, TAKE(profile));
	return samples;
}

/* Until the session is over.  Returns how many samples the periods that have ended had.  Without
 * periods, `continuous` may be NULL. */
static int64_t sample(struct record *record, struct continuous *continuous)
{
	struct session *session = record->session;
	int64_t every = record->continuous.every_ns, samples = 0;
	int64_t period_end = every ? session_stats(session).started + every : INT64_MAX;

	for (;;) {
		show_progress(record);

		enum session_event event =
			session_run(session, MIN(clock_now() + PROGRESS_EVERY_NS, period_end), -1);
		int64_t late = clock_now() - period_end;
		if (event == SESSION_OVER)
			return samples;
		if (late >= 0 || (event == SESSION_SAVE && every))
			samples += end_period(record, continuous, false);
		else if (event == SESSION_SAVE)
			save(record);
		if (late >= 0)
			period_end += (late / every + 1) * every;
	}
}

static int sample_in_periods(struct record *record)
{
	struct session *session = record->session;
	AUTO(free) char *prefix = name_prefix(session);
	struct err err, empty;
	struct continuous *continuous =
		continuous_start(&record->continuous, &record->outputs,
				 session_stats(session).program, prefix, &err);

	if (!continuous)
		return say_error(&err);

	int64_t samples = sample(record, continuous);
	session_say_notices(session);
	session_explain_empty(session, &empty);
	samples += end_period(record, continuous, true);
	if (!continuous_finish(continuous, &err))
		return say_error(&err);
	return samples ? 0 : say_error(&empty);
}

static bool check_allocations(const struct record *record, struct err *err)
{
	bool has_timeline = record->wants_timeline || outputs_need_timeline(&record->outputs);

	if (!record->wants_allocations ||
	    (!record->options.idle && !has_timeline && !record->continuous.url))
		return true;
	err_set_kind(err, ERR_USAGE,
		     "--allocations does not go with --idle, --tasks, --push or a timeline");
	return err_hint(err, "make a second recording for those");
}

static int run_checked(struct record *record, int argc, char **argv)
{
	struct err err;

	if (!parse(record, argc, argv, &err))
		return say_error(&err);
	if (!continuous_check(&record->continuous, &record->outputs, &err) ||
	    !check_allocations(record, &err)) {
		int status = say_error(&err);

		return record->options.command && status != ERR_USAGE ? EXIT_WRAPPER_FAILED
								      : status;
	}

	if (record->options.command && outputs_need_standard_output(&record->outputs))
		say("%s shares standard output with the profile, which anything that it prints "
		    "will "
		    "spoil; -o FILE keeps them apart",
		    record->options.command[0]);

	const struct session_config config = {
		&record->options,
		.keeps_timeline = record->wants_timeline || outputs_need_timeline(&record->outputs),
		.counts_allocations = record->wants_allocations,
		.outlives_signals = continuous_is_on(&record->continuous),
	};
	if (!session_start(&record->session, &config, &err))
		return say_error(&err);

	struct session_stats stats = session_stats(record->session);
	if (shares_terminal(record) && isatty(STDERR_FILENO))
		say("sampling %s (%d); Ctrl-C saves the profile", stats.program, stats.first_pid);
	if (continuous_is_on(&record->continuous))
		return sample_in_periods(record);
	sample(record, NULL);
	return save(record);
}

static int run(int argc, char **argv)
{
	struct record record = { 0 };

	options_init(&record.options);

	int status = run_checked(&record, argc, argv);
	status = session_finish(record.session, status);
	options_deinit(&record.options);
	continuous_options_deinit(&record.continuous);
	outputs_deinit(&record.outputs);
	return status;
}

const struct command record_command = {
	.name = "record",
	.summary = "sample a program, then write a profile",
	.runs_program = true,
	.usage = "Usage: lspy record [options] (-p PID | --name RE | [--] COMMAND...)\n"
		 "\n"
		 "Samples a program, then writes a profile. On a terminal it ends with the "
		 "costliest\n"
		 "functions and lines. --name waits for its processes, and follows new ones.\n",
	.ending = "SIGINT, SIGTERM and SIGHUP save the profile. When attached, SIGUSR1 saves and\n"
		  "carries on. With a command, lspy passes signals on and exits with its status.\n"
		  "\n"
		  "Examples:\n"
		  "  lspy record -o profile.html -- luajit app.lua\n"
		  "  lspy record -p 4121 -s -d 30s\n"
		  "  lspy record --name puma --requests -d 30s\n"
		  "  lspy record --idle -f summary -o - -p 4121 -d 5s\n"
		  "  lspy record -p 4121 --every 60s --keep 1440 -o profiles/shop.pb.gz\n",
	.run = run,
};
