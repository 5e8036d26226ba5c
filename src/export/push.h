/* push.h - sending profiles to Pyroscope's ingest API, from a thread of its own. */
#pragma once

#include "base/err.h"
#include "formats/profile.h"

struct push;

/* Checks the URL, the labels and the credentials, and contacts nobody. */
bool push_check(const char *url, const struct profile_label *labels, size_t label_count,
		struct err *err);

/* Call push_check() first.  The service is called `program`, unless a label is service_name.
 * The labels must outlive the result. */
struct push *push_start(const char *url, const struct profile_label *labels, size_t label_count,
			const char *program, struct err *err);

/* Encodes the profile, in as many parts as the server's limits require, and queues them. */
void push_profile(struct push *push, const struct profile *profile);

/* Gives the backlog a few seconds, and frees the push.  Fails if anything was ever dropped. */
bool push_finish(struct push *push, struct err *err);
