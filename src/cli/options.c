#include "src/cli/options.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/budget.h"
#include "src/cli/say.h"

#define MAX_DEPTH_LIMIT 100000

void options_init(struct sample_options *options)
{
	*options = (struct sample_options){ .rate = 99,
					    .max_overhead = DEFAULT_OVERHEAD,
					    .capture = { .max_depth = 4096 } };
}

void options_deinit(struct sample_options *options)
{
	free(options->pids.items);
	free(options->debug_dirs.items);
	patterns_deinit(&options->names);
}

bool options_take_one_pid(void *context, const char *value, struct err *err)
{
	long number;

	if (!option_parse_count("-p", value, INT_MAX, &number, err)) {
		err_set_kind(err, ERR_USAGE, "'%s' is not a process id", value);
		return err_hint(err,
				"`lspy ps` lists the ids; give -p once for each, or use --name");
	}
	*(pid_t *)context = (pid_t)number;
	return true;
}

bool options_take_pid(void *context, const char *value, struct err *err)
{
	struct sample_options *options = context;

	return options_take_one_pid(VEC_PUSH(options->pids), value, err);
}

static bool take_name(void *context, const char *value, struct err *err)
{
	patterns_add(context, value);
	return *value || option_reject("--name", value, "a part of a program's name or title", err);
}

struct option_row options_name_row(struct sample_options *options)
{
	return (struct option_row){ "--name RE",
				    "instead of -p: every process whose program or\n"
				    "title matches; `lspy ps` shows them",
				    .take = take_name, &options->names };
}

/* Gives the flags the effects that they have on other options, and checks that they go together. */
static bool settle_flags(struct sample_options *options, struct err *err)
{
	struct request_options *requests = &options->capture.requests;

	options->idle |= options->tasks || requests->follows;
	requests->endpoints = !options->no_endpoints;
	if (requests->endpoints || (!requests->chosen && !requests->paths && !requests->follows))
		return true;
	return err_set_kind(err, ERR_USAGE, "give either %s or --no-endpoints, not both",
			    requests->chosen  ? "--label-from"
			    : requests->paths ? "--paths"
					      : "--requests");
}

static bool check_names(struct sample_options *options, struct err *err)
{
	if (options->names.all.count && options->pids.count)
		return err_set_kind(err, ERR_USAGE, "give either a pid or --name, not both");
	return patterns_compile(&options->names, "--name", err);
}

bool options_select_processes(const struct sample_options *options)
{
	return options->pids.count || options->names.all.count;
}

bool options_take_pids(struct sample_options *options, int argc, char **argv, struct err *err)
{
	if (!settle_flags(options, err))
		return false;
	for (; optind < argc; optind++)
		if (!options_take_pid(options, argv[optind], err))
			return false;
	return check_names(options, err);
}

bool options_take_rate(void *context, const char *value, struct err *err)
{
	double *rate = &((struct sample_options *)context)->rate;
	const char *suffix;

	return (option_parse_decimal(value, rate, &suffix) && !*suffix && *rate >= 1 &&
		*rate <= 10000) ||
	       option_reject("-r", value, "a rate from 1 to 10000 samples a second", err);
}

static bool take_overhead(void *context, const char *value, struct err *err)
{
	const char *suffix;
	double percent;

	if (!option_parse_decimal(value, &percent, &suffix) ||
	    (*suffix && strcmp(suffix, "%") != 0) || percent < 0.01 || percent > 100)
		return option_reject("--max-overhead", value, "a percentage from 0.01 to 100", err);
	*(double *)context = percent / 100;
	return true;
}

static bool take_label_path(void *context, const char *value, struct err *err)
{
	struct sample_options *options = context;

	options->capture.requests.chosen = &options->chosen;
	return label_paths_add(&options->chosen, value, err);
}

static bool take_native(void *context, const char *value, struct err *err)
{
	struct capture_options *capture = context;

	(void)value, (void)err;
	if (capture->filter == FRAMES_SCRIPT)
		capture->filter = FRAMES_DEFAULT;
	return true;
}

static bool take_no_native(void *context, const char *value, struct err *err)
{
	(void)value, (void)err;
	((struct capture_options *)context)->filter = FRAMES_SCRIPT;
	return true;
}

static bool take_all_frames(void *context, const char *value, struct err *err)
{
	(void)value, (void)err;
	((struct capture_options *)context)->filter = FRAMES_ALL;
	return true;
}

static bool take_depth(void *context, const char *value, struct err *err)
{
	long depth;

	if (!option_parse_count("--max-depth", value, MAX_DEPTH_LIMIT, &depth, err))
		return false;
	((struct capture_options *)context)->max_depth = depth;
	return true;
}

static bool take_unwinder(void *context, const char *value, struct err *err)
{
	struct capture_options *capture = context;

	capture->reference_unwinder = !strcmp(value, "libunwind");
	return capture->reference_unwinder || !strcmp(value, "fast") ||
	       option_reject("--unwinder", value, "libunwind or fast", err);
}

static bool take_debug_dir(void *context, const char *value, struct err *err)
{
	*VEC_PUSH(*(text_list *)context) = value;
	return !access(value, X_OK) ||
	       option_reject("--debug-dir", value, "a folder that exists", err);
}

static bool take_quiet(void *context, const char *value, struct err *err)
{
	(void)context, (void)value, (void)err;
	say_quietly();
	return true;
}

const struct option_row options_quiet_row = { "-q, --quiet", "errors only", .take = take_quiet };

void options_add_stack_rows(option_table *table, struct sample_options *options)
{
	struct capture_options *capture = &options->capture;
	const struct option_row rows[] = {
		{ "-s, --subprocesses", "also descendants, present and future",
		  .flag = &options->subprocesses },
		{ "--tasks", "also coroutines and fibers that are suspended",
		  .flag = &options->tasks },
		{ "--paths", "also each request's method and path",
		  .flag = &capture->requests.paths },
		{ "--label-from NAME=PATH",
		  "a label from the program's state, such as\n"
		  "route=ngx.ctx.route.id; not masked; repeatable",
		  .take = take_label_path, options },
		{ "--no-endpoints", "read nothing about requests", .flag = &options->no_endpoints },
		{ "--nonblocking", "never stop a thread; less exact",
		  .flag = &capture->nonblocking },
		{ "-n, --native", NULL, .take = take_native, capture },
		{ "--no-native", "script frames only (-n, --native is the default)",
		  .take = take_no_native, capture },
		{ "--all-frames", "also the runtime's own plumbing", .take = take_all_frames,
		  capture },
		{ "--max-depth N", "keep N frames from the leaf (default 4096)", .take = take_depth,
		  capture },
		{ "--unwinder libunwind", "turn the fast unwinder off", "libunwind",
		  .take = take_unwinder, capture },
		{ "--debug-dir DIR", "look for debug files here too; repeatable",
		  .take = take_debug_dir, &options->debug_dirs },
		{ "--no-debuginfod", "ask no server for debug files",
		  .flag = &options->no_debuginfod },
		options_quiet_row,
	};

	OPTION_TABLE_ADD(table, rows);
}

struct option_row options_overhead_row(struct sample_options *options)
{
	return (struct option_row){ "--max-overhead PCT",
				    "lower the rate rather than hold a thread for more\n"
				    "than this share of the time (default 5)",
				    .take = take_overhead, &options->max_overhead };
}

void options_add_sample_rows(option_table *table, struct sample_options *options)
{
	const struct option_row rows[] = {
		{ "-p, --pid PID", "attach to a running process; repeatable",
		  .take = options_take_pid, options },
		options_name_row(options),
		{ "-d, --duration T", "0.5, 30s, 5m (default: until it exits, or Ctrl-C)",
		  .duration_ns = &options->duration_ns },
		{ "-r, --rate HZ", "samples a second, 1 to 10000 (default 99)",
		  .take = options_take_rate, options },
		{ "-i, --idle",
		  "wall time of all threads, not CPU time;\n--tasks and --requests imply it",
		  .flag = &options->idle },
		{ "--requests", "follow each request from start to end; implies --idle",
		  .flag = &options->capture.requests.follows },
		options_overhead_row(options),
		{ "--no-drop-root", "under sudo, run COMMAND as root too",
		  .flag = &options->keep_root },
	};

	OPTION_TABLE_ADD(table, rows);
	options_add_stack_rows(table, options);
}

bool options_take_command(struct sample_options *options, int argc, char **argv, struct err *err)
{
	bool has_command = optind < argc;

	if (!settle_flags(options, err))
		return false;
	options->command = has_command ? argv + optind : NULL;
	if (has_command && options_select_processes(options)) {
		err_set_kind(err, ERR_USAGE, "give either %s or a command, not both ('%s')",
			     options->pids.count ? "-p" : "--name", options->command[0]);
		return err_hint(err, "options end at the first word that is not one");
	}
	if (has_command || options_select_processes(options))
		return check_names(options, err);
	err_set_kind(err, ERR_USAGE, "nothing to profile");
	err_hint(err, "attach with `lspy %s -p PID`, or run `lspy %s -- COMMAND`", argv[0],
		 argv[0]);
	return err_hint(err, "`lspy ps` lists the Lua and Ruby processes here");
}

void options_add_core_rows(option_table *table, struct core_options *core)
{
	const struct option_row rows[] = {
		{ "--core FILE", "a core file, from the kernel or from gcore",
		  .text = &core->path },
		{ "--sysroot DIR", "look for the core's binaries under DIR first",
		  .text = &core->sysroot },
	};

	OPTION_TABLE_ADD(table, rows);
}

bool options_take_subject(struct sample_options *options, const struct core_options *core,
			  const struct command *command, const char *verb, int argc, char **argv,
			  struct err *err)
{
	if (!options_take_pids(options, argc, argv, err))
		return false;
	if (core->path && (options_select_processes(options) || options->subprocesses))
		return err_set_kind(err, ERR_USAGE, "give either a process or --core, not both");
	if (core->sysroot && !core->path)
		return err_set_kind(err, ERR_USAGE, "--sysroot goes with --core");
	if (core->sysroot && access(core->sysroot, X_OK))
		return err_set_kind(err, ERR_USAGE,
				    "--sysroot needs a folder that exists, not '%s'",
				    core->sysroot);
	if (core->path || options_select_processes(options))
		return true;
	err_set_kind(err, ERR_USAGE, "nothing to %s", verb);
	return err_hint(err, "use `lspy %s PID` or `lspy %s --core FILE`", command->name,
			command->name);
}
