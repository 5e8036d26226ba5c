/* outlet.h - writing to a pipe, socket or terminal whose reader may have stalled.
 *
 * A recording blocks its signals, so a plain write to a full pipe would stop the sampling and leave
 * SIGTERM without effect.  Nor may lspy set O_NONBLOCK on a stream that it shares with others. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "base/alloc.h"

/* For how long a reader may take nothing. */
enum patience {
	PATIENCE_NONE,
	PATIENCE_BRIEF,        /* a few ticks, for while sampling goes on */
	PATIENCE_FOR_RESULTS,  /* for ever, but only two seconds once lspy has been told to end */
	PATIENCE_FOR_MESSAGES, /* the same, with half a second */
};

/* What has yet to be written to `fd`.  free(backlog.items) releases it. */
struct outlet {
	int fd;
	VEC(char) backlog;
};

void outlet_add(struct outlet *outlet, const char *bytes, size_t size);

/* False, with errno, unless all was written.  After ETIMEDOUT the rest stays in the backlog. */
bool outlet_flush(struct outlet *outlet, enum patience patience);

/* A stream that writes in this way.  Closing it leaves `fd` open. */
FILE *outlet_stream(int fd, enum patience patience);

/* As open() for writing, where the path may be a FIFO that has no reader yet. */
int outlet_open(const char *path, enum patience patience);
