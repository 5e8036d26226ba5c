#include "src/cli/subject.h"

#include <unistd.h>

bool subject_take(struct sample_options *options, struct core_options *core, int key, char **argv,
		  struct err *err)
{
	if (key == OPTION_CORE)
		core->path = optarg;
	else if (key == OPTION_SYSROOT)
		core->sysroot = optarg;
	else
		return options_take(options, key, argv, err);
	return true;
}

bool subject_finish(struct sample_options *options, const struct core_options *core,
		    const struct command *command, const char *verb, int argc, char **argv,
		    struct err *err)
{
	bool has_pids = options_take_pids(options, argc, argv, err);

	if (!has_pids)
		return false;
	if (core->path && (options->pids.count || options->subprocesses))
		return err_set_kind(err, ERR_USAGE, "give either a process or --core, not both");
	if (core->sysroot && !core->path)
		return err_set_kind(err, ERR_USAGE, "--sysroot goes with --core");
	if (core->sysroot && access(core->sysroot, X_OK))
		return err_set_kind(err, ERR_USAGE,
				    "--sysroot needs a folder that exists, not '%s'",
				    core->sysroot);
	if (core->path || options->pids.count)
		return true;
	err_set_kind(err, ERR_USAGE, "nothing to %s", verb);
	return err_hint(err, "use `lspy %s PID` or `lspy %s --core FILE`", command->name,
			command->name);
}
