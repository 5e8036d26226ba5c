/* profile_facts.c - the functions of profile.h that need nothing of a profile's insides. */
#include "formats/profile.h"

#include <string.h>

#include "base/label_rules.h"

struct profile *profile_create(enum profile_clock clock, int64_t period_ns)
{
	const struct profile_value_type types[] = {
		{ "samples", "count" },
		{ clock == PROFILE_CPU ? "cpu" : "wall", "nanoseconds" },
	};

	return profile_create_typed(types, ARRAY_SIZE(types), period_ns);
}

void profile_cursor_guard(struct profile_cursor *cursor)
{
	free(cursor->locations.items);
	free(cursor->labels.items);
}

const struct profile_function *profile_function_at(const struct profile *profile, uint32_t location)
{
	return profile_function(profile, profile_location(profile, location)->function);
}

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

bool profile_sample_has(const struct profile_sample *sample, enum label_key key, const char *value)
{
	const char *found = profile_sample_get(sample, key);

	return found && !strcmp(found, value);
}

const char *profile_sample_wait(const struct profile *profile, const struct profile_sample *sample)
{
	const char *wait = profile_sample_get(sample, LABEL_WAIT);

	if (wait || !profile_info(profile)->lacks_waits)
		return wait;
	return profile_sample_get(sample, LABEL_TASK) ? WAIT_SLEEP_OR_IO : WAIT_UNKNOWN;
}

bool profile_sample_is_in_request(const struct profile_sample *sample)
{
	return profile_sample_get(sample, LABEL_ENDPOINT) ||
	       profile_sample_get(sample, LABEL_REQUEST_AGE);
}
