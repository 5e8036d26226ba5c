#include "src/cli/options.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "base/clock.h"
#include "src/cli/say.h"

void options_init(struct sample_options *options)
{
	*options = (struct sample_options){ .rate = 99,
					    .max_overhead = 0.05,
					    .capture = { .max_depth = 4096,
							 .requests.endpoints = true } };
}

void options_deinit(struct sample_options *options)
{
	free(options->pids.items);
	free(options->debug_dirs.items);
}

/* Plain decimals only: strtod would also take "nan", "0x10" and "-1". */
static bool parse_decimal(const char *text, double *value, const char **suffix)
{
	size_t length = strspn(text, "0123456789.");
	char *end;

	*value = strtod(text, &end);
	*suffix = end;
	return length && end == text + length;
}

static bool reject_value(const char *option, const char *text, const char *wanted, struct err *err)
{
	return err_set_kind(err, ERR_USAGE, "%s needs %s, not '%s'", option, wanted, text);
}

bool options_parse_count(const char *option, const char *text, long most, long *count,
			 struct err *err)
{
	AUTO(free) char *wanted = xasprintf("a whole number from 1 to %ld", most);
	char *end;

	*count = strtol(text, &end, 10);
	return (isdigit((unsigned char)*text) && !*end && *count >= 1 && *count <= most) ||
	       reject_value(option, text, wanted, err);
}

bool options_parse_pid(const char *text, pid_t *pid, struct err *err)
{
	long number;

	if (!options_parse_count("-p", text, INT_MAX, &number, err)) {
		err_set_kind(err, ERR_USAGE, "'%s' is not a process id", text);
		return err_hint(err, "find one with ps or pgrep, and give -p once for each");
	}
	*pid = (pid_t)number;
	return true;
}

bool options_take_pids(struct sample_options *options, int argc, char **argv, struct err *err)
{
	bool is_taken = true;

	for (; is_taken && optind < argc; optind++)
		is_taken = options_parse_pid(argv[optind], VEC_PUSH(options->pids), err);
	return is_taken;
}

bool options_parse_duration(const char *option, const char *text, int64_t *ns, struct err *err)
{
	static const struct {
		const char *suffix;
		double seconds;
	} units[] = { { "", 1 },   { "ms", 1e-3 }, { "s", 1 },
		      { "m", 60 }, { "h", 3600 },  { "d", 86400 } };
	const char *suffix;
	double value;

	for (size_t i = 0; parse_decimal(text, &value, &suffix) && i < ARRAY_SIZE(units); i++) {
		double seconds = value * units[i].seconds;

		if (strcmp(suffix, units[i].suffix) == 0 && seconds >= 1e-3 && seconds <= 1e9) {
			*ns = (int64_t)(seconds * NS_PER_SECOND);
			return true;
		}
	}
	return reject_value(option, text, "a duration such as 0.5, 30s or 5m", err);
}

static bool parse_rate(const char *text, double *rate, struct err *err)
{
	const char *suffix;

	return (parse_decimal(text, rate, &suffix) && !*suffix && *rate >= 1 && *rate <= 10000) ||
	       reject_value("-r", text, "a rate from 1 to 10000 samples a second", err);
}

static bool parse_overhead(const char *text, double *share, struct err *err)
{
	const char *suffix;
	double percent;

	if (!parse_decimal(text, &percent, &suffix) || (*suffix && strcmp(suffix, "%") != 0) ||
	    percent < 0.01 || percent > 100)
		return reject_value("--max-overhead", text, "a percentage from 0.01 to 100", err);
	*share = percent / 100;
	return true;
}

bool options_reject(int key, char **argv, struct err *err)
{
	const char *word = argv[optind - 1];

	if (key == ':')
		err_set_kind(err, ERR_USAGE, "%s needs a value", word);
	else if (optopt > 0 && optopt < OPTION_NONBLOCKING && strncmp(word, "--", 2) != 0)
		err_set_kind(err, ERR_USAGE, "unknown option '-%c'", optopt);
	else
		err_set_kind(err, ERR_USAGE, "unknown option '%s'", word);
	return err_hint(err, "`lspy %s --help` lists the options", argv[0]);
}

static bool check_requests(const struct request_options *requests, struct err *err)
{
	if (requests->paths && !requests->endpoints)
		return err_set_kind(err, ERR_USAGE,
				    "give either --paths or --no-endpoints, not both");
	return true;
}

static bool take_capture_option(struct capture_options *capture, int key, char **argv,
				struct err *err)
{
	long depth;

	switch (key) {
	case 'n':
		capture->filter =
			capture->filter == FRAMES_SCRIPT ? FRAMES_DEFAULT : capture->filter;
		return true;
	case OPTION_NO_NATIVE:
		capture->filter = FRAMES_SCRIPT;
		return true;
	case OPTION_ALL_FRAMES:
		capture->filter = FRAMES_ALL;
		return true;
	case OPTION_NONBLOCKING:
		capture->nonblocking = true;
		return true;
	case OPTION_PATHS:
		capture->requests.paths = true;
		return check_requests(&capture->requests, err);
	case OPTION_NO_ENDPOINTS:
		capture->requests.endpoints = false;
		return check_requests(&capture->requests, err);
	case OPTION_MAX_DEPTH:
		if (!options_parse_count("--max-depth", optarg, 100000, &depth, err))
			return false;
		capture->max_depth = depth;
		return true;
	case OPTION_UNWINDER:
		capture->reference_unwinder = strcmp(optarg, "libunwind") == 0;
		return capture->reference_unwinder || strcmp(optarg, "fast") == 0 ||
		       reject_value("--unwinder", optarg, "libunwind or fast", err);
	default:
		return options_reject(key, argv, err);
	}
}

bool options_take(struct sample_options *options, int key, char **argv, struct err *err)
{
	switch (key) {
	case 'p':
		return options_parse_pid(optarg, VEC_PUSH(options->pids), err);
	case 'd':
		return options_parse_duration("-d", optarg, &options->duration_ns, err);
	case 'r':
		return parse_rate(optarg, &options->rate, err);
	case OPTION_MAX_OVERHEAD:
		return parse_overhead(optarg, &options->max_overhead, err);
	case 'i':
		options->idle = true;
		return true;
	case OPTION_TASKS:
		options->tasks = options->idle = true;
		return true;
	case 's':
		options->subprocesses = true;
		return true;
	case 'q':
		say_quietly();
		return true;
	case OPTION_NO_DROP_ROOT:
		options->keep_root = true;
		return true;
	case OPTION_DEBUG_DIR:
		*VEC_PUSH(options->debug_dirs) = optarg;
		return !access(optarg, X_OK) ||
		       reject_value("--debug-dir", optarg, "a folder that exists", err);
	default:
		return take_capture_option(&options->capture, key, argv, err);
	}
}

bool options_take_command(struct sample_options *options, int argc, char **argv, struct err *err)
{
	bool has_command = optind < argc;

	options->command = has_command ? argv + optind : NULL;
	if (has_command && options->pids.count) {
		err_set_kind(err, ERR_USAGE, "give either -p or a command, not both ('%s')",
			     options->command[0]);
		return err_hint(err, "options end at the first word that is not one");
	}
	if (has_command || options->pids.count)
		return true;
	err_set_kind(err, ERR_USAGE, "nothing to profile");
	return err_hint(err, "attach with `lspy %s -p PID`, or run `lspy %s -- COMMAND`", argv[0],
			argv[0]);
}
