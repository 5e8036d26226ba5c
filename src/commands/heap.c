/* heap.c - `lspy heap`: what fills the heap of a process or a core file. */
#include "remote/target/core.h"
#include "src/cli/options.h"
#include "src/cli/say.h"
#include "src/export/draft.h"
#include "src/export/table_output.h"
#include "src/sampling/tree.h"
#include "src/snapshots/heap_profile.h"

struct request {
	struct sample_options options;
	struct core_options core;
	struct table_output output;
};

static bool parse(struct request *request, int argc, char **argv, struct err *err)
{
	option_table table = { 0 };

	*VEC_PUSH(table) = (struct option_row){ "-p, --pid PID", "a running process",
						.take = options_take_pid, &request->options };
	options_add_core_rows(&table, &request->core);
	table_output_add_rows(&table, &request->output);
	*VEC_PUSH(table) = options_quiet_row;
	if (!command_parse(&heap_command, &table, argc, argv, err) ||
	    !options_take_subject(&request->options, &request->core, &heap_command, "read", argc,
				  argv, err))
		return false;
	if (request->options.pids.count > 1)
		return err_set_kind(err, ERR_USAGE, "heap reads one process at a time");
	table_output_choose_default(&request->output);
	return true;
}

static struct profile *take_named(struct target *target, const char *name, struct err *err)
{
	struct profile *profile = heap_profile_take(target, err);

	if (profile)
		profile_set_program(profile, name);
	return profile;
}

static struct profile *take_live(struct request *request, struct catalog *catalog, struct err *err)
{
	struct profile *profile = NULL;
	struct tree tree = { 0 };

	bool is_attached = tree_init(&tree, catalog, err) &&
			   tree_attach(&tree, request->options.pids.items[0], false, err);
	if (is_attached)
		profile = take_named(&tree.processes.items[0]->target,
				     tree.processes.items[0]->name, err);
	tree_deinit(&tree);
	return profile;
}

static struct profile *take_from_core(const struct core_options *options, struct catalog *catalog,
				      struct err *err)
{
	AUTO(core_destroy) struct core *core = core_open(options->path, err);
	struct target target;

	if (!core)
		return NULL;
	if (core->is_cut_short) {
		core_reject_cut(options->path, err);
		return NULL;
	}
	core->space = &target.space;
	target_init_fixed(&target, catalog, core->pid, &core->memory, &core->maps,
			  options->sysroot ? options->sysroot : "");

	struct profile *profile = take_named(&target, core->name, err);
	target_deinit(&target);
	return profile;
}

static bool take_and_save(struct request *request, struct err *err)
{
	struct outputs *outputs = &request->output.outputs;
	struct catalog catalog;

	draft_remove_on_signals();
	if (!outputs_check(outputs, err))
		return false;
	catalog_init(&catalog);

	AUTO(profile_destroy)
	struct profile *profile = request->core.path ? take_from_core(&request->core, &catalog, err)
						     : take_live(request, &catalog, err);
	say_notices(&catalog.notices);
	catalog_deinit(&catalog);
	if (!profile)
		return false;
	/* A summary has them in its heading. */
	for (size_t i = 0;
	     !table_output_is_summary(&request->output) && profile_comment(profile, i); i++)
		say("%s", profile_comment(profile, i));
	return outputs_save(outputs, profile, "lspy-heap", err);
}

static int run(int argc, char **argv)
{
	struct request request = { 0 };
	struct err err;

	options_init(&request.options);

	bool is_done = parse(&request, argc, argv, &err) && take_and_save(&request, &err);
	outputs_deinit(&request.output.outputs);
	options_deinit(&request.options);
	return is_done ? 0 : say_error(&err);
}

const struct command heap_command = {
	.name = "heap",
	.summary = "show what fills the heap of a process, or of a core file",
	.usage = "Usage: lspy heap [options] ([-p] PID | --core FILE)\n"
		 "\n"
		 "Counts a heap's objects and bytes: for Lua by the path that holds them, and for\n"
		 "Ruby by class. The process is not stopped. Without -o or -f it prints a "
		 "summary.\n",
	.ending = "Examples:\n"
		  "  lspy heap 4121\n"
		  "  lspy heap -o before.pb.gz 4121; sleep 60; lspy heap -o after.pb.gz 4121\n"
		  "  lspy report --diff before.pb.gz after.pb.gz\n",
	.run = run,
};
