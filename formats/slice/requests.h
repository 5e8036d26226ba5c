/* requests.h - slicing by how long a sample's request took, and slicing the counts of requests. */
#pragma once

#include "formats/slice/slice.h"

/* For a step of request_counts.h, or -1 if the sample has none. */
bool slice_keeps_age(const struct slice *slice, int32_t step);

/* Gives `copy` the counts of the requests that the slice keeps, if it keeps whole ones. */
void slice_copy_requests(const struct slice *slice, const struct profile *profile,
			 struct profile *copy);
