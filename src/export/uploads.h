/* uploads.h - a profile as the parts that Pyroscope accepts, under its default limits. */
#pragma once

#include "base/strpool.h"
#include "formats/profile.h"

enum {
	SERIES_WHOLE_MAX = 100, /* Later sets no longer tell processes and threads apart. */
	SERIES_MAX = 300,       /* Later sets keep only the labels that have few values. */
};

/* A run's label sets, whose number must stay small: Pyroscope makes a series of each, and takes
 * 5,000 from all of a tenant's hosts together. */
struct series {
	const struct profile_label *fixed; /* those of --label */
	size_t fixed_count;
	struct strpool seen;
};

/* Changes a sample's labels in place into those to send, and returns how many they are.  The
 * context is a struct series. */
size_t series_admit(void *context, struct profile_label *labels, size_t count);

void series_deinit(struct series *series);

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
