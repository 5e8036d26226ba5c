/* record.c - `lspy record`: sample, then write a profile. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "src/command.h"
#include "src/output.h"
#include "src/say.h"
#include "src/spawn.h"
#include "src/totals.h"

#define PROGRESS_EVERY_NS (500 * NS_PER_MS)

struct record {
	struct sample_options options;
	struct outputs outputs;
	struct session session;
	time_t named_at; /* the time in the last default file name */
};

static bool parse(struct record *record, int argc, char **argv, struct err *err)
{
	static const struct option long_options[] = {
		SAMPLE_LONG_OPTIONS,
		{ "output", required_argument, NULL, 'o' },
		{ "format", required_argument, NULL, 'f' },
		{ "threads", no_argument, NULL, 't' },
		{ 0 },
	};

	for (int key; (key = getopt_long(argc, argv, SAMPLE_SHORT_OPTIONS "o:f:t", long_options,
					 NULL)) != -1;) {
		if (key == 'o')
			*VEC_PUSH(record->outputs.paths) = optarg;
		else if (key == 'f')
			record->outputs.format = optarg;
		else if (key == 't')
			record->outputs.thread_roots = true;
		else if (!options_take(&record->options, key, argv, err))
			return false;
	}
	return options_take_command(&record->options, argc, argv, err);
}

/* lspy-PROGRAM-PID.  The target chooses its name, so only tame characters are kept. */
static char *name_prefix(const struct session *session)
{
	char *prefix = xasprintf("lspy-%s-%d", session->program, session->first_pid);

	for (char *c = prefix; *c; c++)
		if (!isalnum((unsigned char)*c) && !strchr("-+.", *c))
			*c = '_';
	return prefix;
}

static char *default_stem(struct record *record)
{
	AUTO(free) char *prefix = name_prefix(&record->session);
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
	const struct profile *profile = session_profile(&record->session);
	AUTO(free) char *stem = default_stem(record);
	struct err err;

	session_say_notices(&record->session);
	if (!totals_samples(&record->session)) {
		totals_explain_empty(&record->session, &err);
		return say_error(&err);
	}
	totals_say(&record->session);
	return outputs_save(&record->outputs, profile, stem, &err) ? 0 : say_error(&err);
}

static void show_progress(struct session *session)
{
	session_say_notices(session);
	if (session->options->idle)
		sampler_flush(&session->sampler);
	say_progress("%s (%d): %" PRId64 " samples in %.0f s; Ctrl-C saves the profile",
		     session->program, session->first_pid, totals_samples(session),
		     (double)session->totals.elapsed_ns / NS_PER_SECOND);
}

static int sample(struct record *record)
{
	struct session *session = &record->session;

	for (;;) {
		show_progress(session);

		enum session_event event =
			session_run(session, clock_now() + PROGRESS_EVERY_NS, -1);
		if (event == SESSION_OVER)
			return save(record);
		if (event == SESSION_SAVE)
			save(record);
	}
}

static int run_checked(struct record *record, int argc, char **argv)
{
	struct err err;

	if (!parse(record, argc, argv, &err))
		return say_error(&err);
	if (!outputs_check(&record->outputs, &err)) {
		int status = say_error(&err);

		return record->options.command && status != ERR_USAGE ? EXIT_WRAPPER_FAILED
								      : status;
	}

	bool started = session_start(&record->session, &record->options, &err);
	return session_finish(&record->session, started ? sample(record) : say_error(&err));
}

static int run(int argc, char **argv)
{
	struct record record = { 0 };

	options_init(&record.options);

	int status = run_checked(&record, argc, argv);
	options_deinit(&record.options);
	outputs_deinit(&record.outputs);
	return status;
}

const struct command record_command = {
	.name = "record",
	.summary = "sample a program, then write a profile",
	.help = "Usage: lspy record [options] (-p PID | [--] COMMAND...)\n"
		"\n"
		"Samples a program, then writes a profile.\n"
		"\n"
		"Options:\n"
		"  -o, --output FILE       repeatable; - is standard output\n"
		"                          (default: lspy-PROGRAM-PID-TIME.pb.gz)\n"
		"  -f, --format F          pprof, flamegraph, folded, speedscope or summary\n"
		"                          (default: by the file's suffix, else pprof)\n"
		"  -t, --threads           a root frame per thread in flame graphs and folded "
		"text\n" SAMPLE_OPTIONS_HELP "\n"
		"SIGINT, SIGTERM and SIGHUP save the profile. When attached, SIGUSR1 saves and\n"
		"carries on. With a command, lspy passes signals on and exits with its status.\n"
		"\n"
		"Examples:\n"
		"  lspy record -o profile.svg -- luajit app.lua\n"
		"  lspy record -p 4121 -s -d 30s\n"
		"  lspy record --idle -f summary -o - -p 4121 -d 5s\n",
	.run = run,
};
