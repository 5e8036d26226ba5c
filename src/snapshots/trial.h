/* trial.h - one sample of a process, for a command that only wants to see whether that works. */
#pragma once

#include "src/sampling/tree.h"

/* Captures threads until one shows a VM, or all have been tried. */
enum capture_result trial_capture(struct capturer *capturer, struct tree_process *process);
