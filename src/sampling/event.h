/* event.h - a sample as the sinks get it. */
#pragma once

#include <sys/types.h>

#include "formats/profile.h"
#include "remote/walk.h"

/* In the order of the profile's value types. */
enum event_value {
	EVENT_SAMPLES,
	EVENT_NANOSECONDS,
	EVENT_VALUE_COUNT,
};

/* In CPU mode there is one for each sample.  In wall mode one covers all the ticks for which a
 * stack has stood.  Events come late, but those of one thread come in order. */
struct sample_event {
	int64_t time_ns; /* by clock_now(): the tick that took it, or the first that it covers */
	pid_t pid, tid;  /* `tid` is 0 for a task */
	addr_t task;     /* 0 for a thread */

	struct profile *profile; /* the one being recorded, to which the two ids belong */
	uint32_t stack, labels;
	enum walk_status status;
	int64_t values[EVENT_VALUE_COUNT];
};

/* Something that wants every event.  Embed it, and pass it to recorder_add_sink(). */
struct sink {
	/* No thread is held, but the next sample waits for it to return. */
	void (*take)(struct sink *sink, const struct sample_event *event);

	/* Called when a new profile begins, which makes all earlier ids void.  May be NULL. */
	void (*restart)(struct sink *sink);
};
