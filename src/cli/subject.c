#include "src/cli/subject.h"

#include <unistd.h>

void subject_add_core_rows(option_table *table, struct core_options *core)
{
	const struct option_row rows[] = {
		{ "--core FILE", "a core file, from the kernel or from gcore",
		  .text = &core->path },
		{ "--sysroot DIR", "look for the core's binaries under DIR first",
		  .text = &core->sysroot },
	};

	OPTION_TABLE_ADD(table, rows);
}

bool subject_finish(struct sample_options *options, const struct core_options *core,
		    const struct command *command, const char *verb, int argc, char **argv,
		    struct err *err)
{
	if (!options_take_pids(options, argc, argv, err))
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
