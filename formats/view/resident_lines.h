/* resident_lines.h - the split of resident memory, for people and as JSON. */
#pragma once

#include <stdio.h>

#include "base/resident.h"
#include "formats/profile.h"

void resident_lines_add_comments(struct profile *profile, const struct resident *resident);

/* One line, of each kind's change. */
void resident_lines_write_growth(FILE *out, const struct resident *now,
				 const struct resident *base);

/* One line that says which kind is the largest or, given a base, has grown most. */
void resident_lines_write_verdict(FILE *out, const struct resident *now,
				  const struct resident *base);

/* Members of an object, each after a comma.  Their names start with `prefix`. */
void resident_lines_write_json(FILE *out, const char *prefix, const struct resident *resident);
