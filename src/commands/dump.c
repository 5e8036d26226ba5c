/* dump.c - `lspy dump`: every thread's stack now. */
#include "formats/slice/dump_paths.h"
#include "remote/target/core.h"
#include "src/cli/options.h"
#include "src/cli/say.h"
#include "src/cli/terminal.h"
#include "src/snapshots/thread_dump.h"
#include "src/symbols/debuginfod.h"

struct request {
	struct sample_options options;
	struct core_options core;
	bool json, app;
};

static bool parse(struct request *request, int argc, char **argv, struct err *err)
{
	const struct option_row rows[] = {
		{ "-p, --pid PID", "a running process; repeatable", .take = options_take_pid,
		  &request->options },
		options_name_row(&request->options),
		{ "-l, --locals", "also arguments and locals, which may hold secrets",
		  .flag = &request->options.capture.locals },
		{ "--app", "only the application's own frames", .flag = &request->app },
		{ "-j, --json", "JSON instead of text", .flag = &request->json },
	};
	option_table table = { 0 };

	OPTION_TABLE_ADD(&table, rows);
	options_add_core_rows(&table, &request->core);
	options_add_stack_rows(&table, &request->options);
	return command_parse(&dump_command, &table, argc, argv, err) &&
	       options_take_subject(&request->options, &request->core, &dump_command, "dump", argc,
				    argv, err);
}

static bool has_a_stack(const struct dump *dump, struct err *err)
{
	const char *failure = NULL;

	for (size_t i = 0; i < dump->processes.count; i++) {
		const struct dump_process *process = &dump->processes.items[i];

		for (size_t k = 0; k < process->threads.count; k++) {
			failure = process->threads.items[k].error;
			if (!failure)
				return true;
		}
	}
	if (!failure)
		return err_set_kind(err, ERR_NO_PROCESS,
				    "the process exited before it could be read");
	err_set(err, "no thread could be read: %s", failure);
	return err_hint(err, "`lspy doctor -p PID` looks for the cause");
}

static bool show(struct dump *dump, const struct request *request, struct err *err)
{
	dump_paths_describe(dump);
	if (request->app)
		dump_paths_keep_app(dump);
	if (request->json)
		dump_write_json(stdout, dump);
	else
		dump_write_text(stdout, dump, terminal_is_usable() && terminal_has_colour());
	return (!fflush(stdout) && !ferror(stdout)) ||
	       err_errno(err, "cannot write to standard output");
}

static bool take_dump(struct request *request, struct dump *dump, struct err *err)
{
	const char *sysroot = request->core.sysroot ? request->core.sysroot : "";
	struct catalog catalog;
	bool taken;

	if (request->options.no_debuginfod)
		debuginfod_stop();
	catalog_init(&catalog);
	if (request->core.path)
		taken = thread_dump_core(dump, &catalog, &request->options, request->core.path,
					 sysroot, err);
	else
		taken = thread_dump_live(dump, &catalog, &request->options, err);
	say_notices(&catalog.notices);
	catalog_deinit(&catalog);
	return taken;
}

static int run(int argc, char **argv)
{
	struct request request = { 0 };
	AUTO(dump) struct dump dump = { 0 };
	struct err err;

	options_init(&request.options);

	bool done = parse(&request, argc, argv, &err) && take_dump(&request, &dump, &err) &&
		    has_a_stack(&dump, &err) && show(&dump, &request, &err);

	/* Its stacks are still worth showing. */
	if (dump.is_of_cut_core)
		done = core_reject_cut(request.core.path, &err);
	options_deinit(&request.options);
	return done ? 0 : say_error(&err);
}

const struct command dump_command = {
	.name = "dump",
	.summary = "print every thread's stack now, or from a core file",
	.usage = "Usage: lspy dump [options] ([-p] PID | --name RE | --core FILE)\n"
		 "\n"
		 "Prints every thread's stack, leaf first. Equal stacks are printed once.\n"
		 "A deadlock is reported first.\n",
	.ending = "Examples:\n"
		  "  lspy dump 4121\n"
		  "  lspy dump --app 4121\n"
		  "  lspy dump --tasks --locals 4121\n"
		  "  lspy dump -s -j -p 4121\n"
		  "  lspy dump --core core.4121 --sysroot ./image\n",
	.run = run,
};
