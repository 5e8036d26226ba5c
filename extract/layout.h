/* layout.h - what lspy knows about one build of a runtime, and how it knows. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/cpu.h"
#include "base/err.h"

enum origin {
	ORIGIN_UNKNOWN,     /* not found, or not yet */
	ORIGIN_DISASSEMBLY, /* read from the binary's code or tables */
	ORIGIN_PROBE,       /* found in live memory by invariants */
	ORIGIN_DERIVED,     /* from a neighbour */
	ORIGIN_CONSTANT,    /* the same in all builds, or in all of a language version */
};

enum {
	LAYOUT_FIELD_MAX = 128
};

/* Each runtime numbers its fields with an enum of its own.  Addresses are the
 * file's, before any load bias. */
struct layout {
	const struct cpu *cpu;
	char version[96]; /* for people: nothing may depend on it */
	const char *const *names;
	size_t count;
	int64_t value[LAYOUT_FIELD_MAX];
	uint8_t origin[LAYOUT_FIELD_MAX];
};

enum extract_result {
	EXTRACT_ABSENT, /* the image does not hold this runtime */
	EXTRACT_DONE,   /* if `err` is set, it says which detail is lost */
	EXTRACT_FAILED, /* it does, but lspy cannot read it: `err` names the field */
};

static inline void layout_set(struct layout *layout, size_t field, int64_t value,
			      enum origin origin)
{
	layout->value[field] = value;
	layout->origin[field] = (uint8_t)origin;
}

static inline bool layout_has(const struct layout *layout, size_t field)
{
	return layout->origin[field] != ORIGIN_UNKNOWN;
}
