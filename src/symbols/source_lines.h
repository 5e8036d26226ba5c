/* source_lines.h - giving a profile's native frames their files, lines and inlined functions. */
#pragma once

#include "src/sampling/session.h"

/* For the session's current profile.  Reading DWARF can take far longer than a tick, so it is
 * done when a profile is about to be used rather than at each sample. */
void source_lines_add(struct session *session);
