/* jit.c - `lspy jit`: hot LuaJIT code that is not compiled, and why. */
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "formats/view/view.h"
#include "remote/luajit/survey/survey.h"
#include "src/cli/options.h"
#include "src/cli/outlet.h"
#include "src/cli/say.h"
#include "src/sampling/session.h"

#define DEFAULT_DURATION_NS (5 * NS_PER_SECOND)
#define DEFAULT_RATE 499

/* Less than this of the samples is not hot, and fewer than so many may be chance. */
#define LEAST_SHARE 0.005
#define LEAST_SAMPLES 3

/* Addresses mean something only within one program of one process. */
struct surveyed {
	uint64_t pid, generation;

	struct lj_survey survey;
};

struct request {
	struct sample_options options;
	bool json;
	struct session *session;
	struct hook hook;
	struct table surveyed;
	struct budget tallies;
	int64_t samples;
};

static bool parse(struct request *request, int argc, char **argv, struct err *err)
{
	struct sample_options *options = &request->options;
	const struct option_row rows[] = {
		{ "-p, --pid PID", "a running process", .take = options_take_pid, options },
		{ "-s, --subprocesses", "also its descendants, added up",
		  .flag = &options->subprocesses },
		{ "-d, --duration T", "0.5, 30s, 5m (default 5s)",
		  .duration_ns = &options->duration_ns },
		{ "-r, --rate HZ", "samples a second, 1 to 10000 (default 499)",
		  .take = options_take_rate, options },
		options_overhead_row(options),
		{ "-j, --json", "JSON instead of text", .flag = &request->json },
		options_quiet_row,
	};
	option_table table = { 0 };

	OPTION_TABLE_ADD(&table, rows);
	if (!command_parse(&jit_command, &table, argc, argv, err) ||
	    !options_take_pids(options, argc, argv, err))
		return false;
	if (request->options.pids.count == 1)
		return true;
	err_set_kind(err, ERR_USAGE, "jit needs one process");
	return err_hint(err, "use `lspy jit PID`; for nginx, give -s and the pid of the master");
}

static struct surveyed key_of(const struct target *target)
{
	return (struct surveyed){ (uint64_t)target->pid, .generation = target->generation };
}

/* NULL if it has none. */
static struct vm *luajit_in(const struct target *target)
{
	for (size_t i = 0; i < target->vms.count; i++)
		if (target->vms.items[i]->runtime == &luajit_runtime)
			return target->vms.items[i];
	return NULL;
}

static void add_sample(struct hook *hook, struct tree_process *process,
		       const struct sample_origin *origin, struct capturer *capturer)
{
	struct request *request = CONTAINER_OF(hook, struct request, hook);
	struct surveyed key = key_of(&process->target);

	(void)origin;
	if (!luajit_in(&process->target))
		return;

	struct surveyed *surveyed = table_get_or_add(&request->surveyed, &key);
	if (!surveyed->survey.samples)
		lj_survey_init(&surveyed->survey, &request->tallies);
	lj_survey_add(&surveyed->survey, &capturer->walk, &capturer->stack);
	request->samples++;
}

static bool check_luajit(struct session *session, struct err *err)
{
	const struct tree *tree = session_tree(session);
	struct session_stats stats = session_stats(session);

	if (!tree->processes.count) {
		err_set_kind(err, ERR_NO_PROCESS, "%s exited before its code could be read",
			     stats.program);
		return err_hint(err, "give a shorter time with -d");
	}
	for (size_t i = 0; i < tree->processes.count; i++)
		if (luajit_in(&tree->processes.items[i]->target))
			return true;
	err_set_kind(err, ERR_NO_SAMPLES, "%s (%d) has no LuaJIT in it that lspy can read",
		     stats.program, stats.first_pid);
	return err_hint(err, "`lspy inspect -p %d` shows what it runs", stats.first_pid);
}

/* The reasons are read from the code, so only processes that are still there can count. */
static bool conclude(struct request *request, struct lj_findings *findings, struct err *err)
{
	const struct tree *tree = session_tree(request->session);

	for (size_t i = 0; i < tree->processes.count; i++) {
		const struct target *target = &tree->processes.items[i]->target;
		struct surveyed key = key_of(target);
		uint32_t id = table_find(&request->surveyed, &key);

		if (id && luajit_in(target))
			lj_survey_conclude(
				&((struct surveyed *)table_at(&request->surveyed, id))->survey,
				luajit_in(target), findings);
	}
	if (findings->samples < request->samples)
		say("%" PRId64 " samples are left out, since their processes have ended",
		    request->samples - findings->samples);
	lj_findings_finish(findings, (int64_t)ceil(fmax(LEAST_SHARE * (double)findings->samples,
							LEAST_SAMPLES)));
	if (findings->samples)
		return true;
	err_set_kind(err, ERR_NO_SAMPLES, "no samples: %s was never seen on a CPU",
		     session_stats(request->session).program);
	return err_hint(err, "put it under load; for nginx's master, give -s");
}

/* LuaJIT drops all its code when it reaches a limit, so this much is worth a word. */
#define NEARLY_FULL 0.9

enum {
	SHARE_DIGITS = 4,
	SOURCES_SHOWN = 3,
};

static bool is_at_limit(const struct lj_findings *findings)
{
	return findings->flushes ||
	       (double)findings->traces > NEARLY_FULL * (double)findings->traces_max ||
	       (double)findings->code_bytes > NEARLY_FULL * (double)findings->code_bytes_max;
}

static void write_sources(FILE *out, const struct table *sources)
{
	for (uint32_t id = 1; id <= sources->count && id <= SOURCES_SHOWN; id++) {
		const struct lj_trace_source *source = table_at(sources, id);
		AUTO(free) char *file = text_escape(source->file, strlen(source->file));

		if (source->line)
			fprintf(out,
				"  Storm of side traces: %" PRIu64 " from the trace at %s:%" PRId64
				"\n",
				source->side_traces, file, source->line);
		else
			fprintf(out, "    %" PRIu64 " from %s, with %s of machine code\n",
				source->traces, file, view_bytes((int64_t)source->code_bytes).text);
	}
}

static void write_totals(FILE *out, const struct lj_findings *findings)
{
	if (!findings->has_compiler) {
		fputs("  This LuaJIT has no compiler that lspy can read.\n", out);
		return;
	}
	fprintf(out,
		"  Traces: %" PRIu64 " of %" PRIu64
		"; machine code: %s of %s; flushes seen: %" PRId64 "\n",
		findings->traces, findings->traces_max,
		view_bytes((int64_t)findings->code_bytes).text,
		view_bytes((int64_t)findings->code_bytes_max).text, findings->flushes);
	write_sources(out, &findings->storms);
	if (!is_at_limit(findings))
		return;
	fputs("  At either limit LuaJIT drops all its code; jit.opt.start() raises maxtrace and "
	      "maxmcode.\n",
	      out);
	if (findings->tallied_traces)
		fprintf(out, "  The fullest cache seen had %" PRIu64 " traces:\n",
			findings->tallied_traces);
	write_sources(out, &findings->files);
}

/* A function's name ends in the place of its definition, which would only repeat this one. */
static void write_place(FILE *out, const struct function *function, int64_t line)
{
	const char *definition = strstr(function->name, " (");
	size_t length = definition ? (size_t)(definition - function->name) : strlen(function->name);

	fprintf(out, "%s:%" PRId64 " in %.*s\n", function->file ? function->file : "?", line,
		(int)length, function->name);
}

static void write_site(FILE *out, const struct lj_site *site, int64_t samples)
{
	int indent = fprintf(out, "%6.1f%% %6.1f%%  ", view_percent(site->samples, samples),
			     view_percent(site->interpreted, samples));

	write_place(out, site->function, site->line);
	fprintf(out, "%*s%s\n", indent, "", site->reason);
	if (site->aborts_in) {
		fprintf(out, "%*sat ", indent, "");
		write_place(out, site->aborts_in, site->abort_line);
	}
}

static void write_table(FILE *out, const char *program, const struct lj_findings *findings)
{
	const char *separator = "  VM state: ";

	fprintf(out, "%s: %" PRId64 " samples\n", program, findings->samples);
	for (enum vm_state state = 0; state < VM_STATE_COUNT; state++) {
		if (!findings->in_state[state])
			continue;
		fprintf(out, "%s%s %.1f%%", separator, vm_state_text(state),
			view_percent(findings->in_state[state], findings->samples));
		separator = ", ";
	}
	if (*separator == ',')
		putc('\n', out);
	write_totals(out, findings);
	fputs(findings->sites.count ? "\n  SHARE  INTERP  PLACE AND REASON\n"
				    : "\nNo hot code runs outside traces.\n",
	      out);
	for (uint32_t id = 1; id <= findings->sites.count; id++)
		write_site(out, table_at(&findings->sites, id), findings->samples);
}

static json_t *make_place(const struct function *function, int64_t line)
{
	return json_pack("{ss? ss? so?}", "function", function->name, "file", function->file,
			 "line", line ? json_integer(line) : NULL);
}

static json_t *make_sources(const struct table *sources)
{
	json_t *list = json_array();

	for (uint32_t id = 1; id <= sources->count; id++) {
		const struct lj_trace_source *source = table_at(sources, id);
		AUTO(free) char *file = text_escape(source->file, strlen(source->file));

		json_array_append_new(
			list, source->line
				      ? json_pack("{ss sI sI}", "file", file, "line",
						  (json_int_t)source->line, "side_traces",
						  (json_int_t)source->side_traces)
				      : json_pack("{ss sI sI}", "file", file, "traces",
						  (json_int_t)source->traces, "machine_code_bytes",
						  (json_int_t)source->code_bytes));
	}
	return list;
}

static void write_json(FILE *out, const struct lj_findings *findings)
{
	json_t *sites = json_array();

	for (uint32_t id = 1; id <= findings->sites.count; id++) {
		const struct lj_site *site = table_at(&findings->sites, id);
		json_t *object = make_place(site->function, site->line);
		double samples = (double)findings->samples;

		json_object_update_new(
			object,
			json_pack("{ss sf sf so?}", "reason", site->reason, "share",
				  (double)site->samples / samples, "interpreted_share",
				  (double)site->interpreted / samples, "aborts_at",
				  site->aborts_in ? make_place(site->aborts_in, site->abort_line)
						  : NULL));
		json_array_append_new(sites, object);
	}

	json_t *all = json_pack(
		"{so sI sI sI sI sI sI}", "sites", sites, "samples", (json_int_t)findings->samples,
		"traces", (json_int_t)findings->traces, "max_traces",
		(json_int_t)findings->traces_max, "machine_code_bytes",
		(json_int_t)findings->code_bytes, "max_machine_code_bytes",
		(json_int_t)findings->code_bytes_max, "flushes", (json_int_t)findings->flushes);
	json_object_set_new(all, "side_trace_storms", make_sources(&findings->storms));
	json_object_set_new(all, "traces_by_file", make_sources(&findings->files));
	json_dumpf(all, out, JSON_INDENT(2) | JSON_REAL_PRECISION(SHARE_DIGITS));
	putc('\n', out);
	json_decref(all);
}

static bool show(const struct request *request, const struct lj_findings *findings, struct err *err)
{
	FILE *out = outlet_stream(STDOUT_FILENO, PATIENCE_FOR_RESULTS);

	if (request->json)
		write_json(out, findings);
	else
		write_table(out, session_stats(request->session).program, findings);
	return !fclose(out) || err_errno(err, "cannot write to standard output");
}

static bool survey(struct request *request, struct err *err)
{
	const struct session_config config = { &request->options, .hook = &request->hook };
	struct lj_findings findings;

	if (!session_start(&request->session, &config, err) || !check_luajit(request->session, err))
		return false;

	struct session *session = request->session;
	while (session_run(session, INT64_MAX, -1) != SESSION_OVER)
		continue;
	session_say_notices(session);
	lj_findings_init(&findings);

	bool is_shown = check_luajit(session, err) && conclude(request, &findings, err) &&
			show(request, &findings, err);
	lj_findings_deinit(&findings);
	return is_shown;
}

static int run(int argc, char **argv)
{
	struct request request = { .hook.after = add_sample,
				   .surveyed = TABLE_OF(struct surveyed, survey),
				   .tallies = LJ_TALLIES };
	struct err err;

	options_init(&request.options);
	request.options.duration_ns = DEFAULT_DURATION_NS;
	request.options.rate = DEFAULT_RATE;
	request.options.no_endpoints = true;

	bool is_done = parse(&request, argc, argv, &err) && survey(&request, &err);
	int status = session_finish(request.session, is_done ? 0 : say_error(&err));
	for (uint32_t id = 1; id <= request.surveyed.count; id++)
		lj_survey_deinit(&((struct surveyed *)table_at(&request.surveyed, id))->survey);
	table_deinit(&request.surveyed);
	options_deinit(&request.options);
	return status;
}

const struct command jit_command = {
	.name = "jit",
	.summary = "list hot LuaJIT code that is not compiled, and why",
	.usage = "Usage: lspy jit [options] [-p] PID\n"
		 "\n"
		 "Samples a process for a few seconds. Then it lists the hot places that run in\n"
		 "the interpreter or break a trace, each with its reason.\n",
	.ending = "Examples:\n"
		  "  lspy jit 4121\n"
		  "  lspy jit -s -j -d 30s -p 4121\n",
	.run = run,
};
