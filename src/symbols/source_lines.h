/* source_lines.h - giving a profile's native frames their files, lines and inlined functions. */
#pragma once

#include "formats/profile.h"
#include "remote/target/catalog.h"

/* Reading DWARF can take far longer than a tick, so it is
 * done when a profile is about to be used rather than at each sample. */
void source_lines_add(struct catalog *catalog, struct profile *profile);
