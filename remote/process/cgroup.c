#include "remote/process/cgroup.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/guard.h"
#include "remote/process/procfs.h"

/* Cgroups of version 2 and of version 1.  Where they are mounted is said from /proc. */
static const struct hierarchy {
	const char *controller; /* as in /proc/self/cgroup */
	const char *mount;
	const char *limit, *usage, *reclaimable;
} hierarchies[] = {
	{ "::", "self/root/sys/fs/cgroup", "memory.max", "memory.current", "\ninactive_file " },
	{ ":memory:", "self/root/sys/fs/cgroup/memory", "memory.limit_in_bytes",
	  "memory.usage_in_bytes", "\ntotal_inactive_file " },
};

/* The number that follows `key` in a group's file; `otherwise` if there is none. */
static uint64_t read_number(const struct hierarchy *hierarchy, const char *group, const char *file,
			    const char *key, uint64_t otherwise)
{
	AUTO(free) char *text = proc_read_file("%s%s/%s", hierarchy->mount, group, file);
	const char *at = text ? strstr(text, key) : NULL;
	char *end;

	if (!at)
		return otherwise;

	const char *digits = at + strlen(key);
	uint64_t number = strtoull(digits, &end, 10);
	return end > digits ? number : otherwise;
}

/* The kernel drops cached files that are not in use before it kills anything. */
static uint64_t spare_in(const struct hierarchy *hierarchy, const char *group)
{
	uint64_t limit = read_number(hierarchy, group, hierarchy->limit, "", UINT64_MAX);
	uint64_t usage = read_number(hierarchy, group, hierarchy->usage, "", 0);
	uint64_t reclaimable =
		read_number(hierarchy, group, "memory.stat", hierarchy->reclaimable, 0);
	uint64_t needed = usage - MIN(usage, reclaimable);

	return limit == UINT64_MAX ? limit : limit - MIN(limit, needed);
}

/* A container may have its own group mounted as the root, so folders on the way may be missing. */
static uint64_t spare_along(const struct hierarchy *hierarchy, const char *groups)
{
	const char *line = strstr(groups, hierarchy->controller);

	if (!line)
		return UINT64_MAX;

	const char *path = line + strlen(hierarchy->controller);
	AUTO(free) char *group = xasprintf("%.*s", (int)strcspn(path, "\n"), path);
	uint64_t spare = spare_in(hierarchy, group);
	for (char *slash = strrchr(group, '/'); slash; slash = strrchr(group, '/')) {
		*slash = '\0';
		spare = MIN(spare, spare_in(hierarchy, group));
	}
	return spare;
}

uint64_t cgroup_spare_memory(void)
{
	AUTO(free) char *groups = proc_read_file("self/cgroup");
	uint64_t spare = UINT64_MAX;

	for (size_t i = 0; groups && i < ARRAY_SIZE(hierarchies); i++) {
		uint64_t along = spare_along(&hierarchies[i], groups);

		spare = MIN(spare, along);
	}
	return spare;
}
