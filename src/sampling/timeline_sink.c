#include "src/sampling/timeline_sink.h"

#include <sys/param.h>

static void note_if_full(struct timeline_sink *timeline, const struct sample_event *event)
{
	size_t count;

	profile_moments(event->profile, &count);
	if (timeline->full_at || count < timeline->moments_max)
		return;
	timeline->full_at = event->time_ns;
	notices_add(timeline->notices,
		    "the timeline has reached its limit of %zu entries, so later samples are only "
		    "summed; lower the rate, or start a new file in time with --every",
		    timeline->moments_max);
}

static void add_moment(struct sink *sink, const struct sample_event *event)
{
	struct timeline_sink *timeline = CONTAINER_OF(sink, struct timeline_sink, sink);
	const struct profile_times *times = timeline->times;
	struct profile_moment moment = {
		.unix_ns = times->started_unix_ns + MAX(event->time_ns - times->started, 0),
		.count = event->values[EVENT_SAMPLES],
		.amount = event->values[EVENT_NANOSECONDS],
		.sample = profile_find_sample(event->profile, event->stack, event->labels),
	};

	note_if_full(timeline, event);
	if (timeline->full_at) {
		/* A sleeper's event comes late, and its first part still belongs on the timeline.
		 * Each thread has one such event at most. */
		int64_t ns = timeline->full_at - event->time_ns;

		if (ns <= 0)
			return;
		if (profile_is_wall_time(event->profile) && ns < moment.amount) {
			double part = (double)ns / (double)moment.amount;

			moment.count = (int64_t)((double)moment.count * part);
			moment.amount = ns;
		}
	}
	profile_add_moment(event->profile, &moment);
}

static void restart(struct sink *sink)
{
	CONTAINER_OF(sink, struct timeline_sink, sink)->full_at = 0;
}

void timeline_sink_init(struct timeline_sink *timeline, const struct profile_times *times,
			struct notices *notices)
{
	*timeline = (struct timeline_sink){
		.sink = { add_moment, restart },
		.times = times,
		.notices = notices,
		.moments_max = TIMELINE_MOMENTS_MAX,
	};
}
