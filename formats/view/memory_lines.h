/* memory_lines.h - the two comments of a profile that tell of memory and of the collector. */
#pragma once

#include <stdio.h>

#include "formats/profile.h"

/* Of all the processes.  All zeroes is an empty one. */
struct memory_sums {
	size_t processes;
	int64_t resident, resident_growth, heap, heap_growth;
	bool has_heap;
	bool repeats_shared_pages; /* `resident` counts a page once for each process that has it */

	uint64_t collections, collection_ns;
	double objects_per_second;
	bool counts_collections, times_collections;
};

/* Up to two lines. */
void memory_lines_write(const struct memory_sums *sums, FILE *out);

/* Gives a merged profile the lines that follow from those of its parts.  Growth and collections add
 * up.  The sizes are those at the end: of the last part, and of any that were recorded beside it.
 */
void memory_lines_merge(struct profile *merged, const dated_comments *comments);
