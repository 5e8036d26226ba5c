/* subject.h - the options of a command that reads either running processes or a core file. */
#pragma once

#include "src/cli/options.h"

struct core_options {
	const char *path, *sysroot; /* either may be NULL */
};

void subject_add_core_rows(option_table *table, struct core_options *core);

/* Takes the words after the options as pids, and checks that there is one kind of subject.  `verb`
 * is what the command does to it, for the error. */
bool subject_finish(struct sample_options *options, const struct core_options *core,
		    const struct command *command, const char *verb, int argc, char **argv,
		    struct err *err);
