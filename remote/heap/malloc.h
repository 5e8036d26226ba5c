/* malloc.h - the chunks of glibc's malloc, found without a symbol.
 *
 * Each chunk starts with its size, so they can be walked from the start of a heap.  A walk that
 * ends just at the heap's end proves that it was one. */
#pragma once

#include "remote/target/space.h"

enum malloc_part {
	MALLOC_AREA, /* a heap, or a chunk that is mapped by itself */
	MALLOC_FREE, /* a free chunk within an area */
};

struct malloc_visitor {
	void (*visit)(struct malloc_visitor *visitor, enum malloc_part part,
		      struct addr_range range);

	/* Reading a page that is not there would map it. */
	bool (*is_present)(struct malloc_visitor *visitor, addr_t address);
};

/* For one anonymous mapping.  `is_break` is for [heap]. */
void malloc_walk(const struct space *space, struct memory *memory, struct addr_range mapping,
		 bool is_break, struct malloc_visitor *visitor);

/* False if the program or some library brings a malloc of its own, or the C library is musl. */
bool malloc_is_glibcs(const struct space *space);
