/* helper.h - a program that lspy runs for its own purposes, and that is no part of the target. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* One at a time, from any thread.  `fds` become its first descriptors.  It gets a process group of
 * its own, so that Ctrl-C does not reach it.  Returns 0, with errno set, if it cannot be run. */
pid_t helper_start(char *const *arguments, const int *fds, size_t fd_count);

/* The sampler may have reaped it already, so its status is not known. */
void helper_wait(pid_t pid);

bool helper_has_pid(pid_t pid);
