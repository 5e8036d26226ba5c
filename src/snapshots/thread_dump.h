/* thread_dump.h - taking every thread's stack, from live processes or from a core file. */
#pragma once

#include "formats/dump.h"
#include "src/cli/options.h"

/* Both add to `dump`.  Notices go to the catalog. */
bool thread_dump_live(struct dump *dump, struct catalog *catalog, struct sample_options *options,
		      struct err *err);
bool thread_dump_core(struct dump *dump, struct catalog *catalog,
		      const struct sample_options *options, const char *path, const char *sysroot,
		      struct err *err);
