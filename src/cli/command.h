/* command.h - a subcommand, and how commands speak. */
#pragma once

#include "base/err.h"

struct command {
	const char *name;
	const char *summary; /* one line, for `lspy --help` */
	const char *help;    /* for `lspy NAME --help`: usage, options, examples */

	/* argv[0] is the command's name.  Returns the exit status. */
	int (*run)(int argc, char **argv);
};

extern const struct command record_command, dump_command, heap_command, jit_command, top_command,
	report_command, inspect_command, doctor_command;
