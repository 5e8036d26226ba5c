#include "src/sampling/task_hint.h"

#include <string.h>
#include <sys/param.h>

#include "remote/labels.h"

enum {
	LEAF_FRAMES = 4, /* The C library may have helpers below its call. */
};

static bool waits_for_events(const char *function)
{
	static const char *const calls[] = {
		"epoll_wait", "epoll_pwait", "epoll_pwait2", "poll",
		"select",     "pselect",     "IO.select",    "io_uring_enter",
	};

	function += strspn(function, "_");
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		if (!strcmp(function, calls[i]))
			return true;
	return false;
}

static bool is_in_event_loop(const struct profile *profile, const struct profile_sample *sample)
{
	const char *leaf = profile_sample_label(sample, label_name(LABEL_NATIVE_LEAF));

	for (size_t i = 0; i < MIN(sample->depth, LEAF_FRAMES); i++) {
		uint32_t function = profile_location(profile, sample->locations[i])->function;

		if (waits_for_events(profile_function(profile, function)->name))
			return true;
	}
	return leaf && waits_for_events(leaf);
}

static bool has_runtime(const struct catalog *catalog)
{
	for (size_t i = 0; i < catalog->binaries.all.count; i++)
		if (catalog->binaries.all.items[i]->runtimes.count)
			return true;
	return false;
}

/* Only main threads count, since an event loop's helpers mostly wait in other ways. */
bool task_hint_is_due(const struct profile *profile, const struct catalog *catalog)
{
	AUTO(profile_cursor) struct profile_cursor cursor = { 0 };
	const struct profile_sample *sample = &cursor.sample;
	int64_t waiting = 0, all = 0;

	while (profile_next(profile, &cursor)) {
		const char *pid = profile_sample_label(sample, label_name(LABEL_PID));
		const char *tid = profile_sample_label(sample, label_name(LABEL_TID));

		if (!pid || !tid || strcmp(pid, tid) != 0)
			continue;
		all += sample->amount;
		if (is_in_event_loop(profile, sample))
			waiting += sample->amount;
	}
	return has_runtime(catalog) && waiting > all / 2;
}
