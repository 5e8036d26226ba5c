/* thread_dump.h - every thread's stack at one moment, from live processes or a core file. */
#pragma once

#include <jansson.h>

#include "src/cli/options.h"

/* Both return a JSON array of processes, as docs/views.md describes it, or NULL.
 * Notices go to the catalog. */
json_t *snapshot_live(struct catalog *catalog, struct sample_options *options, struct err *err);
json_t *snapshot_core(struct catalog *catalog, const struct sample_options *options,
		      const char *path, const char *sysroot, struct err *err);
