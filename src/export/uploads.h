/* uploads.h - a profile as the parts that Pyroscope accepts, under its default limits. */
#pragma once

#include "src/export/series.h"

struct upload {
	char *body;
	size_t size;
	int64_t unix_ns; /* the time that it is stamped with */
};

/* Those of one profile. */
struct uploads {
	VEC(struct upload) parts;
	size_t bytes;
	int64_t end_unix_ns, rate;
};

/* What lasts from one profile of a run to the next.  All zeroes is the start. */
struct upload_history {
	struct series series;
	int64_t last_unix_ns;
};

struct uploads *uploads_create(const struct profile *profile, struct upload_history *history);
void uploads_destroy(struct uploads *uploads);
DEFINE_GUARD(uploads_destroy, struct uploads *)

bool upload_is_too_old(const struct upload *upload, int64_t now_unix_ns);
