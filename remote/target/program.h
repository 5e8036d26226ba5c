/* program.h - what a live process is called, as `ps` would have it. */
#pragma once

#include "base/budget.h"
#include "remote/target/space.h"

enum {
	PROGRAM_NAME_SIZE = 64
};

/* All zeroes is due for its first reading. */
struct program_names {
	char name[PROGRAM_NAME_SIZE];  /* as it was started: that of a link, and not of a loader */
	char title[PROGRAM_NAME_SIZE]; /* such as "nginx: worker process"; empty unless it set one
					*/
	struct backoff readings;
};

/* Reads them again now and then, since a worker sets its title some time after the fork. */
void program_names_update(struct program_names *names, const struct space *space, int64_t now);

/* What `lspy ps` shows and --name matches.  None of it is masked or escaped. */
struct program_identity {
	char file[PROGRAM_NAME_SIZE]; /* the name of its executable; empty if /proc hides that */

	/* The title that it has set, up to any option or path.  Otherwise its program, and for an
	 * interpreter the name of the script: "ruby worker.rb".  Never its other arguments. */
	char title[2 * PROGRAM_NAME_SIZE];
	char whole_title[4 * PROGRAM_NAME_SIZE]; /* empty unless it has set one */
};

/* From what /proc shows to every user, and so without reading the process's binaries. */
void program_identify(struct program_identity *identity, pid_t pid, const char *kernels_name);

/* NULL if it is unknown. */
const struct module *program_module(const struct space *space);
