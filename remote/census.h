/* census.h - what a VM's heap holds, and the counters that the VM keeps about it.
 *
 * Both are read while the process runs. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Starts the root of a coroutine that waits to begin, such as a timer. */
#define MARKER_PENDING "[pending]"

/* Summed over a VM's states.  A runtime leaves at 0 what it does not count. */
struct vm_counters {
	uint64_t heap_bytes;
	bool is_exact_in_bytes; /* Each allocation shows in `heap_bytes` at once. */
	bool collects_in_small_steps;
	bool is_in_cycle; /* Between two cycles the collector does nothing. */
	uint64_t debt;    /* bytes that the collector has yet to make up for */
	uint64_t collections, collection_ns, objects_made;
	uint64_t objects; /* made, and not yet freed */
};

enum {
	CENSUS_DEPTH_MAX = 24,

	/* With a share of the heap's size, this is all the memory that lspy takes for a census. */
	CENSUS_BASE_BYTES = 64 << 20,
	CENSUS_HEAP_DIVISOR = 4,

	CENSUS_OBJECTS_BETWEEN_WATCHES = 1024,
};

struct census_row {
	const char *names[CENSUS_DEPTH_MAX]; /* from the root; the last is a type or a class */
	size_t depth;
	const char *hidden_type; /* NULL, unless the last name is not the type */
	uint64_t objects, bytes;
};

struct census {
	void (*add)(struct census *census, const struct census_row *row);
	void (*watch)(struct census *census); /* may read the VM's counters */
	uint64_t objects_met;

	uint64_t bytes; /* of all rows; `add` counts them */

	/* A runtime adds to these. */
	uint64_t found, expected; /* what it has met, and the VM's own figure for that */
	uint64_t missed;          /* references that led to no such object */
	uint64_t unopened;        /* objects of which not all references are known */
	uint64_t unmeasured;      /* objects of which only a part of the size is known */
	uint64_t pending;         /* coroutines under MARKER_PENDING */
	uint64_t garbage_bytes;
	uint64_t stack_bytes;   /* that objects count as theirs, but that lie in threads' stacks */
	uint64_t outside_bytes; /* that objects own, but that the VM does not count */
	bool is_cut;            /* it has met a limit */
	bool has_wrong_sizes;   /* the VM measures its objects otherwise */

	/* Where the VM itself keeps objects.  Whatever else they own is from malloc. */
	struct {
		uint64_t address; /* any in there */
		uint64_t used_bytes, free_bytes;
	} store;

	/* A runtime sets these. */
	enum {
		CENSUS_BYTES,
		CENSUS_OBJECTS
	} measure;          /* of `found` and `expected` */
	const char *caveat; /* for the user; may stay NULL */
};

/* A runtime calls this for each object that it counts. */
static inline void census_note_object(struct census *census)
{
	if (++census->objects_met % CENSUS_OBJECTS_BETWEEN_WATCHES == 0)
		census->watch(census);
}
