/* cgroup.h - the limits that a process's control group sets on its memory and CPU time. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* The least over the group and those above it.  UINT64_MAX if none is known to have a limit.
 * A `pid` of 0 is lspy itself. */
uint64_t cgroup_spare_memory(pid_t pid);

/* The least of those for lspy itself, in CPUs.  0 if there is none. */
double cgroup_own_cpu_quota(void);
