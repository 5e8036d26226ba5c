/* write_loop.h - whether the caller of a short write sends the rest by itself, as stdio and cat do.
 *
 * Such a write needs no repair, and is safer without: if lspy were killed in the midst of one, the
 * caller would act on a wrong count. */
#pragma once

#include "remote/process/transfer.h"

/* Runs the stopped thread's code on paper.  True if its next system call asks for exactly the rest,
 * and it has changed nothing on the way but its own stack and errno. */
bool write_loop_sends_rest(pid_t tid, const struct transfer *transfer, struct memory *memory);
