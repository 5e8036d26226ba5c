/* catalog.h - what all targets of one run share. */
#pragma once

#include "remote/target/binaries.h"
#include "remote/target/function.h"

struct catalog {
	struct functions *functions;
	struct binaries binaries;
	struct notices notices;
	VEC(const char *) debug_dirs; /* searched before /usr/lib/debug */
};

void catalog_init(struct catalog *catalog);
void catalog_deinit(struct catalog *catalog);

/* Starts an empty table of functions.  Restart every target before it is used again. */
void catalog_forget_functions(struct catalog *catalog);
