/* stalls.h - one stall, as it is found and as it is shown. */
#pragma once

#include "formats/profile.h"

struct stall_facts {
	int64_t pid, start_unix_ns, ns;
	int64_t queued_ns; /* the part for which the thread had no CPU */
	bool is_whole;     /* It began after the first look, and ended before the last. */
	const struct profile *profile; /* of its samples alone, and never empty */
};
