/* cgroup.h - how much more memory a process may take before its control group reaches a limit. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* The least over the group and those above it.  UINT64_MAX if none is known to have a limit.
 * A `pid` of 0 is lspy itself. */
uint64_t cgroup_spare_memory(pid_t pid);
