/* debuginfod.h - downloading the debug files of binaries that have none here.
 *
 * Nothing happens unless DEBUGINFOD_URLS is set.  The downloads have a thread of their own. */
#pragma once

#include "remote/target/catalog.h"

/* Asks for the files that the catalog lacks, and takes those that have come.  It never waits. */
void debuginfod_poll(struct catalog *catalog);

/* The same, once sampling is over: it waits for them up to a time limit, or until Ctrl-C. */
void debuginfod_await(struct catalog *catalog);

/* Gives up those that are still on their way, and asks for no more. */
void debuginfod_stop(void);
