#include "remote/process/cgroup.h"

#include <string.h>
#include <sys/param.h>

#include "base/guard.h"
#include "remote/process/procfs.h"

/* Version 1 has no word for "no limit", and gives a number near 2^63. */
#define LIMIT_MAX (UINT64_C(1) << 62)

enum {
	DECIMAL = 10,
	MILLION = 1000000,
	VERSIONS = 2,
};

/* A limit that cgroups of one version can set. */
struct hierarchy {
	const char *controller; /* as in /proc/PID/cgroup */
	const char *mount;
	/* What the group in that folder leaves; UINT64_MAX if it has no limit. */
	uint64_t (*read_room)(const struct hierarchy *hierarchy, const char *folder);
	const char *limit, *usage;
	const char *inactive_files, *active_files, *mapped_files; /* keys in memory.stat */
};

/* The number that follows `key`; `otherwise` if there is none. */
static uint64_t number_after(const char *text, const char *key, uint64_t otherwise)
{
	const char *at = text ? strstr(text, key) : NULL;
	char *end;

	if (!at)
		return otherwise;

	const char *digits = at + strlen(key);
	uint64_t number = strtoull(digits, &end, DECIMAL);
	return end > digits ? number : otherwise;
}

static uint64_t read_number(const char *folder, const char *file, uint64_t otherwise)
{
	AUTO(free) char *text = proc_read_file("%s/%s", folder, file);

	return number_after(text, "", otherwise);
}

/* The kernel drops cached files before it kills anything.  Those that are mapped and in use, such
 * as the target's code, do not count: it would only have to read them again. */
static uint64_t read_reclaimable(const struct hierarchy *hierarchy, const char *folder)
{
	AUTO(free) char *stat = proc_read_file("%s/memory.stat", folder);
	uint64_t inactive = number_after(stat, hierarchy->inactive_files, 0);
	uint64_t active = number_after(stat, hierarchy->active_files, 0);
	uint64_t mapped = number_after(stat, hierarchy->mapped_files, 0);

	return inactive + active - MIN(active, mapped);
}

static uint64_t read_spare_memory(const struct hierarchy *hierarchy, const char *folder)
{
	uint64_t limit = read_number(folder, hierarchy->limit, UINT64_MAX);

	if (limit >= LIMIT_MAX)
		return UINT64_MAX;

	uint64_t usage = read_number(folder, hierarchy->usage, 0);
	uint64_t reclaimable = read_reclaimable(hierarchy, folder);
	uint64_t needed = usage - MIN(usage, reclaimable);
	return limit - MIN(limit, needed);
}

/* In millionths of a CPU.  Version 2 has the quota and then its period in one file. */
static uint64_t read_cpu_quota(const struct hierarchy *hierarchy, const char *folder)
{
	AUTO(free) char *text = proc_read_file("%s/%s", folder, hierarchy->limit);
	uint64_t quota = number_after(text, "", UINT64_MAX);
	uint64_t period = read_number(folder, "cpu.cfs_period_us", number_after(text, " ", 0));

	return quota < LIMIT_MAX / MILLION && period ? quota * MILLION / period : UINT64_MAX;
}

static const struct hierarchy memory_hierarchies[VERSIONS] = {
	{ "", "sys/fs/cgroup", read_spare_memory, "memory.max", "memory.current",
	  "\ninactive_file ", "\nactive_file ", "\nfile_mapped " },
	{ "memory", "sys/fs/cgroup/memory", read_spare_memory, "memory.limit_in_bytes",
	  "memory.usage_in_bytes", "\ntotal_inactive_file ", "\ntotal_active_file ",
	  "\ntotal_mapped_file " },
};

static const struct hierarchy cpu_hierarchies[VERSIONS] = {
	{ "", "sys/fs/cgroup", read_cpu_quota, .limit = "cpu.max" },
	{ "cpu", "sys/fs/cgroup/cpu", read_cpu_quota, .limit = "cpu.cfs_quota_us" },
};

/* `viewer` is the folder in /proc of the process whose mounts are used.  A container may have its
 * own group mounted as the root, so folders on the way may be missing. */
static uint64_t spare_along(const struct hierarchy *hierarchy, const char *viewer, const char *path)
{
	AUTO(free) char *group = xstrdup(strcmp(path, "/") != 0 ? path : "");
	uint64_t spare = UINT64_MAX;

	for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
		*end = '\0';
		AUTO(free)
		char *folder = xasprintf("%s/root/%s%s", viewer, hierarchy->mount, group);
		uint64_t room = hierarchy->read_room(hierarchy, folder);
		spare = MIN(spare, room);
	}
	return spare;
}

/* NULL unless the list, which has commas, is that of one of the hierarchies. */
static const struct hierarchy *hierarchy_of(const struct hierarchy *hierarchies, char *controllers)
{
	for (const char *name; (name = strsep(&controllers, ","));)
		for (size_t i = 0; i < VERSIONS; i++)
			if (!strcmp(name, hierarchies[i].controller))
				return &hierarchies[i];
	return NULL;
}

static uint64_t spare_as_seen_by(const struct hierarchy *hierarchies, const char *viewer,
				 const char *process)
{
	AUTO(free) char *text = proc_read_file("%s/cgroup", process);
	uint64_t spare = UINT64_MAX;

	/* A line is NUMBER:CONTROLLERS:PATH, and the path may have colons of its own. */
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		strsep(&line, ":");

		const struct hierarchy *hierarchy = hierarchy_of(hierarchies, strsep(&line, ":"));
		uint64_t along = hierarchy && line ? spare_along(hierarchy, viewer, line) : spare;
		spare = MIN(spare, along);
	}
	return spare;
}

uint64_t cgroup_spare_memory(pid_t pid)
{
	if (!pid)
		return spare_as_seen_by(memory_hierarchies, "self", "self");

	/* A sidecar finds its target's group only in the target's own mounts. */
	AUTO(free) char *process = xasprintf("%d", pid);
	uint64_t from_outside = spare_as_seen_by(memory_hierarchies, "self", process);
	uint64_t from_inside = spare_as_seen_by(memory_hierarchies, process, process);
	return MIN(from_outside, from_inside);
}

double cgroup_own_cpu_quota(void)
{
	uint64_t quota = spare_as_seen_by(cpu_hierarchies, "self", "self");

	return quota == UINT64_MAX ? 0 : (double)quota / MILLION;
}
