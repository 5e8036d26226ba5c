/* presence.h - which runtime a process has, judged by its binaries alone.
 *
 * It is for going through all the processes of a machine: each binary is opened once, no VM is
 * probed, and a process that lspy may not trace will do if /proc shows its mappings. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/strpool.h"
#include "base/table.h"

struct presence {
	const char *runtime; /* as the label has it; NULL if there is none, or `is_hidden` */
	const char *version; /* NULL if it is unknown */
	bool is_hidden;      /* /proc does not show what the process has mapped */
};

struct presence_cache {
	struct table binaries;
	struct strpool texts;
};

void presence_cache_init(struct presence_cache *cache);
void presence_cache_guard(struct presence_cache *cache);

/* The first runtime among its mappings.  The texts live as long as the cache. */
struct presence presence_of(struct presence_cache *cache, pid_t pid);
