/* timeline_sink.h - the sink that keeps the time of each sample in the profile. */
#pragma once

#include "base/notices.h"
#include "src/sampling/event.h"

/* At 32 bytes each they take 32 MiB: nearly three hours of one busy thread at 99 Hz. */
#define TIMELINE_MOMENTS_MAX (1 << 20)

/* Of the profile that is being recorded. */
struct profile_times {
	int64_t started, started_unix_ns, elapsed_ns;
};

struct timeline_sink {
	struct sink sink;
	const struct profile_times *times;
	struct notices *notices;
	size_t moments_max;
	int64_t full_at; /* by clock_now(), or 0 */
};

/* Give its `sink` to recorder_add_sink().  Once the timeline is full, only the sums go on. */
void timeline_sink_init(struct timeline_sink *timeline, const struct profile_times *times,
			struct notices *notices);
