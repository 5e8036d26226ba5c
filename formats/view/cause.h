/* cause.h - the one place that a stack's time is put down to, where there is room for no more. */
#pragma once

#include "formats/profile.h"

/* The texts are the profile's, so equal causes are equal byte for byte. */
struct cause {
	const char *name, *file; /* `file` may be "" */
	int64_t line;            /* 0 if it has none */
};

/* The innermost line of the application, unless it only passes the call on to a library; failing
 * that, of any script; failing that, the leaf.  The profile must have been sliced.  `*within`
 * becomes what that line was calling, or NULL if it was in its own code. */
struct cause cause_of(const struct profile *profile, const struct profile_sample *sample,
		      const char **within);

/* The same, but `*within` says so if the thread had no CPU. */
struct cause cause_or_queue_of(const struct profile *profile, const struct profile_sample *sample,
			       const char **within);

/* A malloc'd text such as "Cart#total  cart.rb:12, in Kernel#sleep".  `within` may be NULL.  Unless
 * `room` is too small for any name, the text is shortened to fit it. */
char *cause_text(const struct cause *cause, const char *within, int room);
