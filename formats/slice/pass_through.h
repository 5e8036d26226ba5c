/* pass_through.h - the application's lines that only pass a call on, as a middleware's does.
 *
 * --app charges a library's time to the innermost line of the application above it.  Above a
 * framework's own work that is often a middleware or an around filter, which did not ask for it.
 *
 * Such a line is told by what the profile shows below it.  The library that it calls comes back
 * into the application, and most of the application's other time is spent there.  Besides, either
 * that is nearly all of the line's time, or the line serves several endpoints.  So neither a query
 * that yields to a block nor a serializer that calls a model now and then passes for one.  Nor does
 * a line that serves just one of several endpoints. */
#pragma once

#include "formats/slice/facts.h"

/* Sets `passes_on` in the frames of those lines. */
void pass_through_mark(struct frame_facts *facts, const struct profile *profile);

/* Whether the stack's innermost frame of the application is one, and a library runs below it. */
bool pass_through_ends(const slice_stack *stack);
