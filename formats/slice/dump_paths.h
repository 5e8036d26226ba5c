/* dump_paths.h - what the paths in a dump tell: which frames are the application's, and short names
 * for their files. */
#pragma once

#include "formats/dump.h"

/* Sets `is_own`, `short_name` and `short_file` of every frame. */
void dump_paths_describe(struct dump *dump);

/* Then this leaves only the application's frames, and the markers of stacks that are cut. */
void dump_paths_keep_app(struct dump *dump);
