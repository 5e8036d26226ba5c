/* profile_facts.c - what follows from a profile's value types and a sample's labels. */
#include "formats/profile.h"

#include <string.h>

#include "base/label_rules.h"

bool profile_is_time(const struct profile *profile)
{
	return strcmp(profile_info(profile)->unit, "nanoseconds") == 0;
}

bool profile_is_heap(const struct profile *profile)
{
	return !strcmp(profile_info(profile)->type, PROFILE_HEAP_TYPE) && profile_program(profile);
}

bool profile_is_wall_time(const struct profile *profile)
{
	return !strcmp(profile_info(profile)->type, "wall");
}

int64_t profile_count_scale(const struct profile *profile)
{
	return strcmp(profile_info(profile)->unit, PROFILE_MILLIONTHS) == 0 ? PROFILE_MILLION : 1;
}

const char *profile_sample_label(const struct profile_sample *sample, const char *key)
{
	for (size_t i = 0; i < sample->label_count; i++)
		if (!strcmp(sample->labels[i].key, key))
			return sample->labels[i].value;
	return NULL;
}

const char *profile_sample_wait(const struct profile *profile, const struct profile_sample *sample)
{
	const char *wait = profile_sample_label(sample, label_name(LABEL_WAIT));

	if (wait || !profile_info(profile)->lacks_waits)
		return wait;
	return profile_sample_label(sample, label_name(LABEL_TASK)) ? WAIT_SLEEP_OR_IO
								    : WAIT_UNKNOWN;
}

bool profile_sample_is_in_request(const struct profile_sample *sample)
{
	return profile_sample_label(sample, label_name(LABEL_ENDPOINT)) ||
	       profile_sample_label(sample, label_name(LABEL_REQUEST_AGE));
}
