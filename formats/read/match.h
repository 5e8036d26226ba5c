/* match.h - recognising a Lua function in a profile of another version of its source.
 *
 * A Lua function's name holds the line that it starts on, so one new line above it would make it
 * another function.  Each file's functions are paired with those of the files read before it, and
 * are then shown under their partners' lines. */
#pragma once

#include "base/strpool.h"
#include "base/table.h"
#include "formats/profile.h"

/* All zeroes is an empty one. */
struct matcher {
	struct strpool texts;
	struct table groups; /* of functions with one name and one short path */
	struct table offers; /* the current file's functions */
	uint32_t round;      /* counts the files */
};

void matcher_guard(struct matcher *matcher);

/* For each file: begin, offer all of its functions, pair, and then apply to each of them.  The
 * texts of a function must stay valid meanwhile, and equal ones must have one address. */
void matcher_begin(struct matcher *matcher);
void matcher_offer(struct matcher *matcher, const struct profile_function *function);

/* The base of a comparison may have been installed in another folder than the rest. */
void matcher_pair(struct matcher *matcher, bool is_base);

/* Gives the function its partner's name and first line.  Returns what to add to a line of it. */
int64_t matcher_apply(const struct matcher *matcher, struct profile_function *function);
