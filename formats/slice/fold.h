/* fold.h - folding a runtime's native frames into the script frames that they serve. */
#pragma once

#include "formats/slice/facts.h"

/* It never leaves the stack empty.  `interpreting` says that the innermost script frame was in
 * the interpreter, and not in a C function. */
void fold_stack(slice_stack *stack, bool interpreting);

/* Names the frames without a symbol that a builtin leads straight into after that builtin. */
void fold_name_bodies(slice_stack *stack, struct frame_facts *all);

/* Whether it is the garbage collector's marker. */
bool fold_is_collector(const struct facts *facts);
