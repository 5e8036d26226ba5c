/* subject.h - the options of a command that reads either running processes or a core file. */
#pragma once

#include "src/cli/command.h"
#include "src/cli/options.h"

struct core_options {
	const char *path, *sysroot; /* either may be NULL */
};

/* clang-format off */
#define CORE_LONG_OPTIONS \
	{ "core", required_argument, NULL, OPTION_CORE }, \
	{ "sysroot", required_argument, NULL, OPTION_SYSROOT }

#define CORE_OPTIONS_HELP \
	"      --core FILE         a core file, from the kernel or from gcore\n" \
	"      --sysroot DIR       look for the core's binaries under DIR first\n"
/* clang-format on */

/* As options_take(), and also for those two. */
bool subject_take(struct sample_options *options, struct core_options *core, int key, char **argv,
		  struct err *err);

/* Takes the words after the options as pids, and checks that there is one kind of subject.  `verb`
 * is what the command does to it, for the error. */
bool subject_finish(struct sample_options *options, const struct core_options *core,
		    const struct command *command, const char *verb, int argc, char **argv,
		    struct err *err);
