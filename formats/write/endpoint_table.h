/* endpoint_table.h - the summary's table of endpoints: how long each ran, and how long it waited.
 */
#pragma once

#include "formats/view/view.h"

/* It writes nothing unless a sample has an endpoint.  The profile must have been sliced. */
void endpoint_table_write(FILE *out, const struct view *view);
