/* answer.h - how `record` ends on a terminal: the first rows of the profile, and what to run next.
 */
#pragma once

#include "src/export/output.h"

/* Whether a person is watching who gets no summary from the outputs themselves. */
bool answer_is_wanted(const struct outputs *outputs);

void answer_say_rows(const struct outputs *outputs, const struct profile *profile);

/* After outputs_save(), with the same `default_stem`. */
void answer_say_next(const struct outputs *outputs, const struct profile *profile,
		     const char *default_stem);
