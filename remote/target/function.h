/* function.h - the functions seen in a run, one record each, across processes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"

struct functions;
struct module;

enum function_kind {
	FUNCTION_NATIVE,
	FUNCTION_LUA, /* builtins and C functions under their Lua names too */
	FUNCTION_RUBY,
	FUNCTION_MARKER, /* "[gc]", "[truncated: reason]" */
};

struct function {
	enum function_kind kind;
	const char *name;    /* as shown */
	const char *mangled; /* NULL unless it differs from the name */
	const char *file;    /* NULL if none */
	int32_t first_line;
	uint64_t variant; /* tells apart functions that are otherwise equal */
	uint64_t place;   /* as in remote/lua/place.h; 0 if unknown */

	int name_rank; /* of the best name offered so far; 0 for the first name */
	uint32_t id;   /* counts from 0 */
};

enum {
	FUNCTION_TAG_BITS = 24
};

/* Six hexadecimal digits that stand for the variant in a name. */
static inline unsigned function_tag(const struct function *function)
{
	return function->variant & ((1U << FUNCTION_TAG_BITS) - 1);
}

/* The one record for all that `wanted` says up to its variant.  The name given
 * here is part of the identity, whatever is shown later.  Texts are copied and
 * escaped.  When the table is full, this returns a marker instead.
 *
 * Viewers merge functions by name.  So if two variants of a Lua function are shown
 * under one name, each has its tag added. */
struct function *functions_intern(struct functions *functions, const struct function *wanted);

struct function *functions_marker(struct functions *functions, const char *name);

/* A higher rank is better.  Within a rank the shorter name is, and then the first in the alphabet,
 * so that the order of the offers does not matter. */
bool function_name_beats(const char *name, int rank, const char *other, int other_rank);

/* Shows `function` as `name`, in earlier samples too, if that beats the name that it has. */
void functions_offer_name(struct functions *functions, struct function *function, const char *name,
			  int rank);

struct functions *functions_create(void);
void functions_destroy(struct functions *functions);
size_t functions_count(const struct functions *functions);
const struct function *functions_at(const struct functions *functions, uint32_t id);
bool functions_overflowed(const struct functions *functions);

/* One level of a named stack. */
struct frame {
	struct function *function;
	int32_t line;  /* 0 if unknown */
	bool compiled; /* a script frame that was running as JIT code */

	uint64_t key; /* a script frame's, under which its walk has its locals */

	/* Native frames only. */
	addr_t address;
	const struct module *module;
};
