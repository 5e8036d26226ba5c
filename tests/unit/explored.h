/* explored.h - matching a pattern against a test's own piece of machine code. */
#pragma once

#include "extract/code/pattern.h"
#include "tests/unit/unit.h"

enum {
	BASE = 0x1000 /* where that code lies */
};

static inline struct match explored(struct eval *eval, unsigned call_depth,
				    const struct pattern *pattern)
{
	struct match match = { 0 };

	eval_reset(eval);
	assert_true(eval_explore(eval, BASE, &(struct eval_options){ .call_depth = call_depth }));
	pattern_find_unique(eval, pattern, &match);
	return match;
}
