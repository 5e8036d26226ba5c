/* patterns.h - the regular expressions of one repeatable option. */
#pragma once

#include <regex.h>

#include "base/alloc.h"
#include "base/err.h"

/* All zeroes is an empty list. */
struct patterns {
	VEC(struct pattern_text {
		const char *text;
		regex_t *compiled; /* NULL for a text that is taken as it stands */
	})
	all;
};

/* `text` must outlive the list. */
void patterns_add(struct patterns *patterns, const char *text);

/* `option` is named in the error. */
bool patterns_compile(struct patterns *patterns, const char *option, struct err *err);

/* Whether any of them matches.  A name that was pasted from a view also matches itself. */
bool patterns_match(const struct patterns *patterns, const char *text);

void patterns_deinit(struct patterns *patterns);
