#include "formats/slice/requests.h"

#include <string.h>

#include "base/label_rules.h"
#include "formats/request_counts.h"

bool slice_keeps_age(const struct slice *slice, int32_t step)
{
	return !slice->slower_than_ns ||
	       (step >= 0 && duration_of_step(step) >= slice->slower_than_ns);
}

bool slice_keeps_whole_requests(const struct slice *slice)
{
	for (size_t i = 0; i < slice->where.count; i++)
		if (strcmp(slice->where.items[i].key, label_name(LABEL_ENDPOINT)) != 0)
			return false;
	return !slice->has_stretch && !slice->focus.all.count && !slice->callers.all.count;
}

static bool keeps_endpoint(const struct slice *slice, const char *endpoint)
{
	for (size_t i = 0; i < slice->where.count; i++) {
		const struct slice_condition *condition = &slice->where.items[i];
		bool is_equal = *endpoint && !strcmp(endpoint, condition->value);

		if (is_equal == condition->negated)
			return false;
	}
	return true;
}

void slice_copy_requests(const struct slice *slice, const struct profile *profile,
			 struct profile *copy)
{
	const struct request_counts *counts = profile_requests(profile);

	if (!profile_info(profile)->has_requests || !slice_keeps_whole_requests(slice))
		return;
	profile_set_has_requests(copy, true);
	for (int32_t step = 0; step < DURATION_STEPS; step++)
		profile_add_gaps(copy, step, counts->gaps[step]);
	for (uint32_t i = 0; i < counts->requests.count; i++) {
		const struct request_count *requests = request_counts_at(counts, i);

		if (slice_keeps_age(slice, requests->least) &&
		    keeps_endpoint(slice, requests->endpoint))
			profile_add_requests(copy, requests);
	}
}
