/* top.c - `lspy top`: a live table of the hottest functions. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "formats/slice/explain.h"
#include "src/cli/outlet.h"
#include "src/cli/say.h"
#include "src/cli/slice_options.h"
#include "src/cli/top_table.h"
#include "src/sampling/session.h"

#define FIRST_SCREEN_NS (300 * NS_PER_MS)
#define PLAIN_ROWS 20

struct top {
	struct sample_options options;
	int64_t delay_ns;
	struct slice slice;
	bool json;
	struct session *session;
	struct outlet outlet;
	struct top_table table;
	bool full_screen, sampled;
};

/* There is no profile yet, so every label that a sample can have is allowed. */
static bool prepare_slice(struct top *top, struct err *err)
{
	AUTO(strpool_deinit) struct strpool keys = { 0 };

	if (top->slice.has_stretch || top->slice.absolute) {
		err_set_kind(err, ERR_USAGE, "--from, --to and --absolute need saved profiles");
		return err_hint(err,
				"make them with `lspy record`, and read them with `lspy report`");
	}
	top->slice.all_frames = top->options.capture.filter == FRAMES_ALL;
	for (size_t key = 0; key < LABEL_KEY_COUNT; key++)
		strpool_intern(&keys, label_name(key));
	for (size_t i = 0; i < top->options.chosen.count; i++)
		strpool_intern(&keys, top->options.chosen.items[i].name);
	return explain_prepare(&top->slice, &keys, err);
}

static bool parse(struct top *top, int argc, char **argv, struct err *err)
{
	const struct option_row rows[] = {
		{ "--delay T", "time between tables (default 1s)", .duration_ns = &top->delay_ns },
		{ "-j, --json", "the table as JSON", .flag = &top->json },
	};
	option_table table = { 0 };

	OPTION_TABLE_ADD(&table, rows);
	options_add_sample_rows(&table, &top->options);
	slice_options_add_rows(&table, &top->slice);

	/* These are not offered, but are taken so that the error can say where they belong. */
	size_t offered = table.count;
	slice_options_add_saved_rows(&table, &top->slice);
	for (size_t i = offered; i < table.count; i++)
		table.items[i].help = NULL;
	return command_parse(&top_command, &table, argc, argv, err) &&
	       slice_options_check(&top->slice, err) && prepare_slice(top, err) &&
	       options_take_command(&top->options, argc, argv, err);
}

static char *make_title(struct top *top)
{
	struct session_stats stats = session_stats(top->session);

	return xasprintf("lspy top: %s (%d)%s", stats.program, stats.first_pid,
			 top->options.subprocesses ? " and its descendants"
			 : top->options.pids.count > 1 ||
					 session_tree(top->session)->processes.count > 1
				 ? " and others"
				 : "");
}

/* False if it is the last, and adds nothing. */
static bool end_period(struct top *top, bool is_last)
{
	AUTO(free) char *counters = session_describe_gauges(top->session);
	AUTO(profile_destroy) struct profile *profile = session_take_profile(top->session);

	if (is_last && !profile_info(profile)->count)
		return false;
	free(top->table.counters);
	top->table.counters = TAKE(counters);
	top_table_add(&top->table, TAKE(profile));
	top->sampled |= top->table.samples > 0;

	const char *notice = session_stats(top->session).last_notice;
	if (notice) {
		free(top->table.status);
		top->table.status = xstrdup(notice);
	}
	return true;
}

/* In one write, so that a screen does not flicker.  While the reader has not taken the last table,
 * it misses the new ones.  False if the output failed. */
static bool send_table(struct top *top, bool as_screen, enum patience patience)
{
	bool may_skip = patience == PATIENCE_BRIEF;
	AUTO(free) char *text = NULL;
	size_t size;

	if (!outlet_flush(&top->outlet, may_skip ? PATIENCE_NONE : patience))
		return may_skip && errno == ETIMEDOUT;

	FILE *out = xopen_memstream(&text, &size);
	if (as_screen)
		top_table_draw(&top->table, out, terminal_size(), terminal_has_colour());
	else if (top->json)
		top_table_print_json(&top->table, out);
	else
		top_table_print(&top->table, out, PLAIN_ROWS);
	fclose(out);
	outlet_add(&top->outlet, text, size);
	return outlet_flush(&top->outlet, patience) || (may_skip && errno == ETIMEDOUT);
}

/* In the background the terminal is the shell's. */
static void draw(struct top *top)
{
	if (!top->full_screen || !top->table.latest || !terminal_is_usable())
		return;
	terminal_enter();
	send_table(top, true, PATIENCE_BRIEF);
}

static bool print(struct top *top, enum patience patience)
{
	session_say_notices(top->session);
	return send_table(top, false, patience);
}

/* False if the user quits.  For a command, that is the same as Ctrl-C. */
static bool take_keys(struct top *top)
{
	for (int key; (key = terminal_key()) != TERMINAL_NO_KEY;) {
		if (top_table_press(&top->table, key)) {
			draw(top);
			continue;
		}

		pid_t command = session_stats(top->session).command_pid;
		if (command)
			kill(command, SIGINT);
		return false;
	}
	return true;
}

/* False if the output failed. */
static bool watch(struct top *top)
{
	int64_t until = clock_now() +
			(top->full_screen ? MIN(top->delay_ns, FIRST_SCREEN_NS) : top->delay_ns);

	for (;;) {
		enum session_event event = session_run(
			top->session, until, terminal_is_usable() ? terminal_keyboard() : -1);

		if (event == SESSION_OVER || (event == SESSION_INPUT && !take_keys(top)))
			return true;
		if (event == SESSION_TIME) {
			end_period(top, false);
			until = clock_now() + top->delay_ns;
			if (!top->full_screen && !print(top, PATIENCE_BRIEF))
				return false;
		}
		if (event != SESSION_INPUT)
			draw(top);
	}
}

/* The last table stays behind, as plain text. */
static int show(struct top *top)
{
	struct session *session = top->session;
	struct err err;
	bool printed = watch(top);

	if (top->full_screen)
		top->outlet.backlog.count = 0;
	terminal_leave();
	if (printed) {
		session_explain_empty(session, &err);

		bool fresh = end_period(top, true);
		session_say_notices(session);
		if (!top->sampled)
			return say_error(&err);
		printed = fresh || top->full_screen
				  ? print(top, PATIENCE_FOR_RESULTS)
				  : outlet_flush(&top->outlet, PATIENCE_FOR_RESULTS);
		if (printed && !explain_outcome(&top->slice, &top->table.outcome, NULL, &err))
			return say_error(&err);
	}
	if (printed || errno == EPIPE)
		return 0;
	err_errno(&err, "cannot write to standard output");
	return say_error(&err);
}

static int run_checked(struct top *top, int argc, char **argv)
{
	const struct session_config config = { .options = &top->options };
	struct err err;

	if (!parse(top, argc, argv, &err) || !session_start(&top->session, &config, &err))
		return say_error(&err);

	top->full_screen = terminal_is_usable() && !top->json;
	top_table_init(&top->table, make_title(top), &top->slice);

	int status = show(top);
	top_table_deinit(&top->table);
	return status;
}

static int run(int argc, char **argv)
{
	struct top top = { .delay_ns = NS_PER_SECOND, .outlet.fd = STDOUT_FILENO };

	options_init(&top.options);

	int status = run_checked(&top, argc, argv);
	status = session_finish(top.session, status);
	free(top.outlet.backlog.items);
	slice_deinit(&top.slice);
	options_deinit(&top.options);
	return status;
}

const struct command top_command = {
	.name = "top",
	.summary = "show a live table of the hottest functions",
	.runs_program = true,
	.usage = "Usage: lspy top [options] (-p PID | --name RE | [--] COMMAND...)\n"
		 "\n"
		 "Shows a live table of the hottest functions. Into a pipe it prints plain "
		 "tables.\n",
	.ending = "Keys: 1 to 4 sort, l shows lines, n hides native frames, r resets, ? helps.\n"
		  "q and Ctrl-C quit, and interrupt COMMAND. NO_COLOR turns colours off.\n"
		  "\n"
		  "Examples:\n"
		  "  lspy top -p 4121\n"
		  "  lspy top --app --by line -p 4121\n"
		  "  lspy top --idle -- ruby server.rb\n"
		  "  lspy top -p 4121 -d 10s --delay 10s > table.txt\n",
	.run = run,
};
