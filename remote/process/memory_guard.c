#include "remote/process/memory_guard.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/guard.h"
#include "remote/process/cgroup.h"
#include "remote/process/procfs.h"

#define CHECK_INTERVAL_MAX_NS NS_PER_SECOND
#define KILL_ME_FIRST "1000"

enum {
	MIB = 1 << 20,
	RESERVE_BYTES = 4 * MIB,
	GROWTH_BYTES_PER_NS = 2, /* about as fast as a thread can fault pages in */
};

/* The part that follows lspy's own size is for an array that doubles, and for writing out what
 * has been gathered. */
static uint64_t reserve(uint64_t other_bytes)
{
	return RESERVE_BYTES + (proc_read_size(0, "RssAnon", "self/status") + other_bytes) / 2;
}

uint64_t memory_guard_spare(void)
{
	uint64_t in_machine = proc_read_size(UINT64_MAX, "MemAvailable", "meminfo");
	uint64_t in_cgroup = cgroup_spare_memory(0);

	return MIN(in_machine, in_cgroup);
}

bool memory_guard_has_room(uint64_t bytes)
{
	uint64_t spare = memory_guard_spare();

	return spare >= bytes && spare - bytes >= reserve(0);
}

bool memory_guard_allows(struct memory_guard *guard)
{
	int64_t now = clock_now();

	if (now < guard->next_check)
		return true;

	uint64_t ours = memory_guard_spare();
	uint64_t theirs = guard->other ? cgroup_spare_memory(guard->other) : UINT64_MAX;
	uint64_t needed = reserve(guard->other_bytes);
	guard->spare = MIN(ours, theirs);
	if (guard->spare < needed)
		return false;

	/* Half of the reserve may go before the next check, or checks would never pause. */
	uint64_t safe_ns = (guard->spare - needed / 2) / GROWTH_BYTES_PER_NS;
	guard->next_check = now + (int64_t)MIN(safe_ns, (uint64_t)CHECK_INTERVAL_MAX_NS);
	return true;
}

bool memory_guard_explain(const struct memory_guard *guard, struct err *err)
{
	err_set(err, "only %.1f MiB of memory is left to spare, and the target may need it",
		(double)guard->spare / MIB);
	if (guard->other)
		return err_hint(err,
				"run lspy as the user of process %d: without its /proc/PID/mem, "
				"reading makes it copy the pages that it shares",
				guard->other);
	return err_hint(err, "raise the container's memory limit, or run lspy from outside it");
}

void memory_guard_volunteer(void)
{
	AUTO(close) int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
	ssize_t written = write(fd, KILL_ME_FIRST, strlen(KILL_ME_FIRST));

	(void)written; /* It is only a second line of defence. */
}
