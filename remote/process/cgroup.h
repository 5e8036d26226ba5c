/* cgroup.h - how much more memory lspy may take before its control group reaches a limit. */
#pragma once

#include <stdint.h>

/* The least over the group and those above it.  UINT64_MAX if none is known to have a limit. */
uint64_t cgroup_spare_memory(void);
