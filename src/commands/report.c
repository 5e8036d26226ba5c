#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "formats/read/import.h"
#include "src/cli/help.h"
#include "src/cli/options.h"
#include "src/cli/say.h"
#include "src/export/output.h"

#define ROWS_ON_A_TERMINAL 30

static const char help[] =
	"Usage: lspy report [options] FILE...\n"
	"\n"
	"Converts, merges or compares profiles.  A FILE is pprof (from any tool) or folded text,\n"
	"gzipped or not; - is standard input.  Without -f or -o it prints a summary.\n"
	"\n"
	"Options:\n"
	"  -o, --output FILE   repeatable; default: standard output\n"
	"  -f, --format F      summary, flamegraph, folded, speedscope or pprof;\n"
	"                      default: from the suffix of the output\n"
	"      --diff BASE     show how the shares of time differ from BASE; repeatable\n"
	"  -t, --threads       a root frame per thread in flame graphs and folded text\n"
	"      --no-native     script frames only; native time goes to their callers\n"
	"      --limit N       rows of a summary; default: 30 on a terminal, else all (0)\n"
	"  -q, --quiet         errors only\n"
	"\n"
	"Examples:\n"
	"  lspy report profile.pb.gz\n"
	"  lspy report -o day.svg profiles/*.pb.gz\n"
	"  lspy report --diff before.pb.gz -o change.svg after.pb.gz\n";

struct report {
	struct outputs outputs;
	bool limit_given, no_native;
	VEC(const char *) base_paths;
	struct import base, main;
};

static void report_guard(struct report *report)
{
	outputs_deinit(&report->outputs);
	free(report->base_paths.items);
	import_guard(&report->base);
	import_guard(&report->main);
}

static bool parse_limit(const char *text, size_t *limit, struct err *err)
{
	char *end;
	long long number = strtoll(text, &end, 10);

	*limit = (size_t)number;
	return (*text && !*end && number >= 0) ||
	       err_set_kind(err, ERR_USAGE, "--limit needs a number of rows, not '%s'", text);
}

static bool parse_options(struct report *report, int argc, char **argv, struct err *err)
{
	enum {
		DIFF = OPTION_FIRST_FREE,
		LIMIT
	};
	static const struct option options[] = {
		{ "output", required_argument, NULL, 'o' },
		{ "format", required_argument, NULL, 'f' },
		{ "diff", required_argument, NULL, DIFF },
		{ "threads", no_argument, NULL, 't' },
		{ "limit", required_argument, NULL, LIMIT },
		{ "no-native", no_argument, NULL, OPTION_NO_NATIVE },
		{ "quiet", no_argument, NULL, 'q' },
		{ 0 },
	};

	for (int option; (option = getopt_long(argc, argv, ":o:f:tq", options, NULL)) != -1;) {
		switch (option) {
		case 'o':
			*VEC_PUSH(report->outputs.paths) = optarg;
			break;
		case 'f':
			report->outputs.format = optarg;
			break;
		case DIFF:
			*VEC_PUSH(report->base_paths) = optarg;
			break;
		case 't':
			report->outputs.thread_roots = true;
			break;
		case LIMIT:
			report->limit_given = true;
			if (!parse_limit(optarg, &report->outputs.row_limit, err))
				return false;
			break;
		case OPTION_NO_NATIVE:
			report->no_native = true;
			break;
		case 'q':
			say_quietly();
			break;
		default:
			help_if_asked(&report_command, option, argv);
			return options_reject(option, argv, err);
		}
	}
	if (optind < argc)
		return true;
	err_set_kind(err, ERR_USAGE, "report needs a profile to read");
	return err_hint(err, "for example: lspy report profile.pb.gz");
}

/* Tables go to standard output.  So do the other formats, unless that is a terminal. */
static void choose_default_output(struct report *report)
{
	struct outputs *outputs = &report->outputs;
	bool terminal = isatty(STDOUT_FILENO);

	if (!outputs->format && (!outputs->paths.count || (outputs->paths.count == 1 &&
							   !strcmp(outputs->paths.items[0], "-"))))
		outputs->format = "summary";
	if (outputs->paths.count)
		return;

	const struct format *format = outputs_format(outputs, NULL);
	if (!terminal || format == format_named("summary") || format == format_named("folded"))
		*VEC_PUSH(outputs->paths) = "-";
	if (terminal && !report->limit_given)
		outputs->row_limit = ROWS_ON_A_TERMINAL;
}

static bool read_all(int fd, uint8_t **bytes, size_t *size, struct err *err)
{
	struct stat status;
	bool too_large = !fstat(fd, &status) && status.st_size > (off_t)IMPORT_MAX_BYTES;

	for (size_t capacity = 0; !too_large; too_large = *size > IMPORT_MAX_BYTES) {
		if (*size == capacity) {
			capacity = capacity * 2 + 65536;
			*bytes = xreallocarray(*bytes, capacity, 1);
		}

		ssize_t got = read(fd, *bytes + *size, capacity - *size);
		if (got <= 0)
			return !got || err_set(err, "%s", strerror(errno));
		*size += (size_t)got;
	}
	return err_set(err, "too large: lspy reads files of up to %d MiB", IMPORT_MAX_MIB);
}

static bool load(struct import *import, const char *path, struct err *err)
{
	bool piped = !strcmp(path, "-");
	AUTO(close) int fd = piped ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	AUTO(free) uint8_t *bytes = NULL;
	size_t size = 0;

	if (fd < 0)
		return err_errno(err, "cannot read %s", path);
	return (read_all(fd, &bytes, &size, err) && import_bytes(import, bytes, size, err)) ||
	       err_prefix(err, "cannot read %s", piped ? "standard input" : path);
}

static bool has_samples(const struct import *import, const char *what, struct err *err)
{
	return profile_sample_count(import->profile) ||
	       err_set_kind(err, ERR_NO_SAMPLES, "%s holds no samples", what);
}

static bool make_report(struct report *report, int argc, char **argv, struct err *err)
{
	if (!parse_options(report, argc, argv, err))
		return false;
	choose_default_output(report);
	for (size_t i = 0; i < report->base_paths.count; i++)
		if (!load(&report->base, report->base_paths.items[i], err))
			return false;
	report->outputs.base = report->base.profile;
	if (!outputs_check(&report->outputs, err))
		return false;
	for (int i = optind; i < argc; i++)
		if (!load(&report->main, argv[i], err))
			return false;
	profile_hide_native(report->main.profile, report->no_native);
	if (report->base.profile)
		profile_hide_native(report->base.profile, report->no_native);
	if (report->base.profile && !has_samples(&report->base, "the base", err))
		return false;
	return has_samples(&report->main, "the profile", err) &&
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
	.summary = "convert, merge or compare profiles",
	.help = help,
	.run = run,
};
