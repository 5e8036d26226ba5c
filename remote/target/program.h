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

/* NULL if it is unknown. */
const struct module *program_module(const struct space *space);
