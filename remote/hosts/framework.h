/* framework.h - for hosts that are written in Ruby: finding the frames of their known methods.
 *
 * What such a frame holds is in the sample's copy, and the objects behind it are read afterwards.
 * So these hosts add nothing to the pause. */
#pragma once

#include "remote/host.h"
#include "remote/ruby/values.h"
#include "remote/sample/stack.h"

enum {
	LANDMARKS_MAX = 6,
};

/* The host of a framework is this struct.  All zeroes is the start. */
struct framework {
	struct host host;
	size_t functions_seen;
	VEC(const struct function *) landmarks[LANDMARKS_MAX];
};

/* As host_kind.detach.  A framework may be loaded at any time, so it is always there. */
void framework_detach(struct host *host);

/* The host_kind of a framework that keeps nothing else. */
#define FRAMEWORK_HOST(title, labeller)                                                      \
	{                                                                                    \
		.name = (title), .runtime = &ruby_runtime, .size = sizeof(struct framework), \
		.detach = framework_detach, .label = (labeller),                             \
	}

/* For each of the methods `names`, the outermost frame that runs it, or NULL. */
void framework_find(struct host *host, const char *const names[LANDMARKS_MAX],
		    const struct walk *walk, const struct stack *stack,
		    const struct script_frame *frames[LANDMARKS_MAX]);

/* Stale if the collector may have freed what has been read since the sample. */
enum naming framework_conclude(const struct host *host, const struct walk *walk);
