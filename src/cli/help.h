/* help.h - answering --help wherever it stands among a command's options. */
#pragma once

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/cli/command.h"

/* Takes what getopt_long just returned.  If that was -h or --help, it prints the help and exits. */
static inline void help_if_asked(const struct command *command, int key, char **argv)
{
	if (key == '?' && (optopt == 'h' || (!optopt && !strcmp(argv[optind - 1], "--help")))) {
		fputs(command->help, stdout);
		exit(0);
	}
}
