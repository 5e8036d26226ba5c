/* stalls.c - `lspy stalls`: what has blocked an event loop, or kept the GVL, for too long. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "formats/write/stalls.h"
#include "src/cli/outlet.h"
#include "src/cli/say.h"
#include "src/export/output.h"
#include "src/sampling/session.h"
#include "src/sampling/stall_finder.h"

#define DEFAULT_OVER_NS (50 * NS_PER_MS)
#define FLUSH_EVERY_NS (500 * NS_PER_MS)

/* Looks are then at most 7.5 ms apart, and a length is off by no more than that. */
#define DEFAULT_RATE 199

/* A stall must last for two looks, however they fall. */
#define PERIODS_IN_A_STALL 4

enum {
	BACKLOG_MAX = 4 << 20,
};

struct stalls {
	struct sample_options options;
	struct outputs outputs;
	bool is_rate_given;

	struct session *session;
	struct stall_finder finder;
	struct stall_log log;
	struct outlet outlet;
	int64_t unprinted;
};

static bool take_rate(void *context, const char *value, struct err *err)
{
	struct stalls *stalls = context;

	stalls->is_rate_given = true;
	return options_take_rate(&stalls->options, value, err);
}

static bool fit_rate(struct stalls *stalls, struct err *err)
{
	double needed =
		(double)(PERIODS_IN_A_STALL * NS_PER_SECOND) / (double)stalls->finder.over_ns;

	if (stalls->finder.over_ns < NS_PER_MS)
		return err_set_kind(err, ERR_USAGE, "--over needs at least 1ms");
	if (stalls->options.rate >= needed)
		return true;
	if (!stalls->is_rate_given) {
		stalls->options.rate = needed;
		return true;
	}
	err_set_kind(err, ERR_USAGE, "at %g Hz, a stall of %s would fall between the samples",
		     stalls->options.rate, view_time(stalls->finder.over_ns).text);
	return err_hint(err, "give -r %.0f or more, or a longer time with --over", ceil(needed));
}

static bool parse(struct stalls *stalls, int argc, char **argv, struct err *err)
{
	struct sample_options *options = &stalls->options;
	const struct option_row rows[] = {
		{ "-p, --pid PID", "a running process; repeatable", .take = options_take_pid,
		  options },
		options_name_row(options),
		{ "-s, --subprocesses", "also descendants, present and future",
		  .flag = &options->subprocesses },
		{ "--over T", "what counts as a stall (default 50ms)",
		  .duration_ns = &stalls->finder.over_ns },
		{ "-d, --duration T", "0.5, 30s, 5m (default: until it exits, or Ctrl-C)",
		  .duration_ns = &options->duration_ns },
		{ "-r, --rate HZ", "samples a second (default 199, or more for a short --over)",
		  .take = take_rate, stalls },
		{ "-o, --output FILE", "also write a profile of the stalls alone; repeatable",
		  .texts = &stalls->outputs.paths },
		{ "-j, --json", "JSON instead of text", .flag = &stalls->log.json },
		options_overhead_row(options),
		options_quiet_row,
	};
	option_table table = { 0 };

	OPTION_TABLE_ADD(&table, rows);
	if (!command_parse(&stalls_command, &table, argc, argv, err) ||
	    !options_take_pids(options, argc, argv, err) || !fit_rate(stalls, err))
		return false;
	if (!options_select_processes(options)) {
		err_set_kind(err, ERR_USAGE, "stalls needs a process");
		return err_hint(err,
				"use `lspy stalls PID`; for nginx, give -s and the master's pid");
	}
	if (outputs_need_standard_output(&stalls->outputs))
		return err_set_kind(err, ERR_USAGE,
				    "the stalls go to standard output, so -o needs a file");
	return !stalls->outputs.paths.count || outputs_check(&stalls->outputs, err);
}

/* Sampling must not wait for a reader.  It prints a stall, or else what `frame` writes. */
static void print(struct stalls *stalls, const struct stall_facts *stall,
		  void (*frame)(struct stall_log *log, FILE *out))
{
	AUTO(free) char *text = NULL;
	size_t size;
	FILE *out = xopen_memstream(&text, &size);

	if (frame)
		frame(&stalls->log, out);
	else
		stall_log_add(&stalls->log, stall, out);
	fclose(out);
	if (stall && stalls->outlet.backlog.count > BACKLOG_MAX)
		stalls->unprinted++;
	else
		outlet_add(&stalls->outlet, text, size);
	outlet_flush(&stalls->outlet, PATIENCE_NONE);
}

static void print_stall(struct stall_finder *finder, const struct stall_facts *stall)
{
	print(CONTAINER_OF(finder, struct stalls, finder), stall, NULL);
}

static bool check_hosts(struct stalls *stalls, struct err *err)
{
	const struct tree *tree = session_tree(stalls->session);
	struct session_stats stats = session_stats(stalls->session);

	/* What --name has just found may still be starting, and others may follow. */
	if (stalls->options.names.all.count)
		return true;
	for (size_t i = 0; i < tree->processes.count; i++)
		if (stall_finder_knows(&tree->processes.items[i]->target))
			return true;
	err_set_kind(err, ERR_NO_SAMPLES, "%s (%d) has no event loop that lspy knows",
		     stats.program, stats.first_pid);
	return err_hint(err,
			"stalls are found in nginx with Lua, Tarantool, Redis, Neovim and Ruby%s",
			stalls->options.subprocesses ? "" : "; for its children, add -s");
}

/* False, with errno, if the output has failed. */
static bool watch(struct stalls *stalls)
{
	while (session_run(stalls->session, clock_now() + FLUSH_EVERY_NS, -1) != SESSION_OVER) {
		session_say_notices(stalls->session);
		if (!outlet_flush(&stalls->outlet, PATIENCE_NONE) && errno != ETIMEDOUT)
			return false;
	}
	stall_finder_finish(&stalls->finder);
	print(stalls, NULL, stall_log_end);
	return outlet_flush(&stalls->outlet, PATIENCE_FOR_RESULTS);
}

static void say_totals(struct stalls *stalls)
{
	struct session_stats stats = session_stats(stalls->session);
	int64_t count = stalls->log.count;

	session_say_notices(stalls->session);
	say("%" PRId64 " stall%s of over %s in %.1f s", count, count == 1 ? "" : "s",
	    view_time(stalls->finder.over_ns).text, (double)stats.elapsed_ns / NS_PER_SECOND);
	if (stalls->unprinted)
		say("%" PRId64 " of them are not listed, since nothing read the output",
		    stalls->unprinted);
	if (!stalls->finder.has_seen_work)
		say("%s was never seen at work%s", stats.program,
		    stalls->options.subprocesses ? "" : "; if its children do that, add -s");
}

static bool save(struct stalls *stalls, struct err *err)
{
	const struct stall_finder *finder = &stalls->finder;
	struct session_stats stats = session_stats(stalls->session);
	struct profile *profile = finder->all.profile;
	AUTO(free)
	char *comment = xasprintf("only the stalls of over %s, of which there were %" PRId64,
				  view_time(finder->over_ns).text, stalls->log.count);

	if (!profile)
		return true;
	profile_set_program(profile, stats.program);
	profile_set_time(profile, stats.started + clock_read(CLOCK_REALTIME) - clock_now(),
			 stats.elapsed_ns);
	profile_add_comment(profile, comment);
	return outputs_save(&stalls->outputs, profile, "lspy-stalls", err);
}

static bool find_stalls(struct stalls *stalls, struct err *err)
{
	const struct session_config config = { &stalls->options, .hook = &stalls->finder.hook };

	if (!session_start(&stalls->session, &config, err))
		return false;
	stalls->finder.ledger = session_ledger(stalls->session);
	if (stalls->outputs.paths.count)
		recorder_init(&stalls->finder.all, session_tree(stalls->session)->catalog,
			      PROFILE_WALL, stalls->finder.ledger->period_ns);
	if (!check_hosts(stalls, err))
		return false;
	print(stalls, NULL, stall_log_begin);

	int failure = watch(stalls) ? 0 : errno;
	say_totals(stalls);
	if (!save(stalls, err))
		return false;
	errno = failure;
	return !failure || failure == EPIPE || err_errno(err, "cannot write to standard output");
}

static int run(int argc, char **argv)
{
	struct stalls stalls = { .finder = { .over_ns = DEFAULT_OVER_NS, .found = print_stall },
				 .outlet.fd = STDOUT_FILENO };
	struct err err;

	stall_finder_init(&stalls.finder);
	options_init(&stalls.options);
	stalls.options.rate = DEFAULT_RATE;
	stalls.options.idle = stalls.options.capture.requests.turns = true;

	bool is_done = parse(&stalls, argc, argv, &err) && find_stalls(&stalls, &err);
	int status = session_finish(stalls.session, is_done ? 0 : say_error(&err));
	stall_finder_deinit(&stalls.finder);
	stall_log_guard(&stalls.log);
	free(stalls.outlet.backlog.items);
	outputs_deinit(&stalls.outputs);
	options_deinit(&stalls.options);
	return status;
}

const struct command stalls_command = {
	.name = "stalls",
	.summary = "list what blocks an event loop, or keeps Ruby's GVL",
	.usage =
		"Usage: lspy stalls [options] ([-p] PID | --name RE)\n"
		"\n"
		"Watches the event loop of nginx, Tarantool, Redis or Neovim, or the GVL of Ruby.\n"
		"It prints each stall as it ends, and at last a table of their causes.\n",
	.ending = "Examples:\n"
		  "  lspy stalls -s 4121\n"
		  "  lspy stalls --over 200ms -d 1h -o stalls.svg 4121\n",
	.run = run,
};
