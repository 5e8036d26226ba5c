/* jit.c - `lspy jit`: hot LuaJIT code that is not compiled, and why. */
#include <math.h>

#include "base/clock.h"
#include "src/cli/jit_table.h"
#include "src/cli/options.h"
#include "src/cli/outlet.h"
#include "src/cli/say.h"
#include "src/sampling/totals.h"

#define DEFAULT_DURATION_NS (5 * NS_PER_SECOND)
#define DEFAULT_RATE 499

/* Less than this of the samples is not hot, and fewer than so many may be chance. */
#define LEAST_SHARE 0.005
#define LEAST_SAMPLES 3

struct request {
	struct sample_options options;
	bool json;
	struct session session;
	struct hook hook;
	struct lj_survey survey;
};

static bool parse(struct request *request, int argc, char **argv, struct err *err)
{
	struct sample_options *options = &request->options;
	const struct option_row rows[] = {
		{ "-p, --pid PID", "a running process", .take = options_take_pid, options },
		{ "-d, --duration T", "0.5, 30s, 5m (default 5s)",
		  .duration_ns = &options->duration_ns },
		{ "-r, --rate HZ", "samples a second, 1 to 10000 (default 499)",
		  .take = options_take_rate, options },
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
	return err_hint(err, "use `lspy jit PID`; for nginx, give the pid of a worker");
}

static void add_sample(struct hook *hook, struct tree_process *process,
		       const struct sample_origin *origin, struct capturer *capturer)
{
	(void)process, (void)origin;
	lj_survey_add(&CONTAINER_OF(hook, struct request, hook)->survey, &capturer->walk,
		      &capturer->stack);
}

static struct vm *find_luajit(const struct session *session, struct err *err)
{
	if (!session->tree.processes.count) {
		err_set_kind(err, ERR_NO_PROCESS, "%s exited before its code could be read",
			     session->program);
		err_hint(err, "give a shorter time with -d");
		return NULL;
	}

	const struct target *target = &session->tree.processes.items[0]->target;
	for (size_t i = 0; i < target->vms.count; i++)
		if (target->vms.items[i]->runtime == &luajit_runtime)
			return target->vms.items[i];
	err_set_kind(err, ERR_NO_SAMPLES, "%s (%d) has no LuaJIT in it that lspy can read",
		     session->program, session->first_pid);
	err_hint(err, "`lspy inspect -p %d` shows what it runs", session->first_pid);
	return NULL;
}

static bool show(struct request *request, struct vm *vm, struct err *err)
{
	double least = fmax(LEAST_SHARE * (double)request->survey.samples, LEAST_SAMPLES);
	FILE *out = outlet_stream(STDOUT_FILENO, PATIENCE_FOR_RESULTS);
	struct lj_findings findings;

	lj_survey_conclude(&request->survey, vm, (int64_t)ceil(least), &findings);
	if (request->json)
		jit_table_write_json(out, &request->survey, &findings);
	else
		jit_table_write(out, request->session.program, &request->survey, &findings);
	lj_findings_deinit(&findings);
	return !fclose(out) || err_errno(err, "cannot write to standard output");
}

static bool survey(struct request *request, struct err *err)
{
	struct session *session = &request->session;

	if (!session_start(session, &request->options, err) || !find_luajit(session, err))
		return false;
	session->sampler.hook = &request->hook;
	while (session_run(session, INT64_MAX, -1) != SESSION_OVER)
		continue;
	session_say_notices(session);

	struct vm *vm = find_luajit(session, err);
	if (!vm)
		return false;
	if (request->survey.samples)
		return show(request, vm, err);
	err_set_kind(err, ERR_NO_SAMPLES, "no samples: %s was never seen on a CPU",
		     session->program);
	return err_hint(err, "put it under load; for nginx, give the pid of a worker");
}

static int run(int argc, char **argv)
{
	struct request request = { .hook.after = add_sample };
	struct err err;
	int status;

	options_init(&request.options);
	request.options.duration_ns = DEFAULT_DURATION_NS;
	request.options.rate = DEFAULT_RATE;
	request.options.capture.requests.endpoints = false;
	lj_survey_init(&request.survey);

	bool is_parsed = parse(&request, argc, argv, &err);
	if (is_parsed) {
		bool is_done = survey(&request, &err);

		status = session_finish(&request.session, is_done ? 0 : say_error(&err));
	} else {
		status = say_error(&err);
	}
	lj_survey_deinit(&request.survey);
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
		  "  lspy jit -j -d 30s -p 4121\n",
	.run = run,
};
