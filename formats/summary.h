/* summary.h - a table of self and total time for each function, or of how they changed. */
#pragma once

#include "formats/ranking.h"

void summary_write(FILE *out, const struct view *view);

/* The rows as one line of JSON, as docs/views.md describes it.  A `limit` of 0 is none.  With
 * `order.noise`, the other side is the base. */
void summary_write_json(FILE *out, const struct ranking *ranking, const struct profile *profile,
			const struct profile *base, struct ranking_order order, size_t limit);
