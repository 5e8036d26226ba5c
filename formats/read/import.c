#include "formats/read/import.h"

#include <string.h>
#include <sys/param.h>

#include "base/text.h"

#define MAX_PROFILE_MIB 2048

struct known_function {
	const char *name, *mangled, *file;
	int64_t first_line, kind;
};

static void merge_times(struct profile *profile, const struct profile_info *info)
{
	int64_t start = profile_info(profile)->start_unix_ns, duration;
	bool is_known = info->start_unix_ns > 0 && info->start_unix_ns < IMPORT_MAX_NS;

	if (is_known && (!start || info->start_unix_ns < start))
		start = info->start_unix_ns;
	if (__builtin_add_overflow(profile_info(profile)->duration_ns, MAX(info->duration_ns, 0),
				   &duration))
		duration = INT64_MAX;
	profile_set_time(profile, start, duration);
}

/* Time comes with a number of samples.  Anything else may be its own count. */
static struct profile *create_profile(const struct profile_info *info)
{
	struct profile_value_type types[] = { { "samples", "count" }, { info->type, info->unit } };

	if (info->value_types)
		types[0] = info->value_types[0];
	if (info->value_types || !strcmp(info->unit, "nanoseconds"))
		return profile_create_typed(types, ARRAY_SIZE(types), info->period);
	return profile_create_typed(&types[1], 1, info->period);
}

bool import_check_size(size_t bytes, struct err *err)
{
	if (bytes <= IMPORT_MAX_BYTES)
		return true;
	return err_set(err, "too large: lspy reads files of up to %d MiB", IMPORT_MAX_MIB);
}

bool import_check_depth(size_t frames, struct err *err)
{
	if (frames <= IMPORT_MAX_DEPTH)
		return true;
	err_set(err, "too deep: it has a stack of over %d frames", IMPORT_MAX_DEPTH);
	return err_hint(err, "no program has such a stack; is the file damaged?");
}

static bool reject_sum(struct err *err)
{
	return err_set(err, "its values add up to more than 63 bits can hold");
}

static bool is_a_count(const char *unit)
{
	return !strcmp(unit, "count") || !strcmp(unit, PROFILE_MILLIONTHS);
}

static bool allow_fractions(struct profile *profile)
{
	if (profile_count_scale(profile) > 1)
		return true;
	if (profile_info(profile)->total > INT64_MAX / PROFILE_MILLION)
		return false;
	profile_allow_fractions(profile);
	return true;
}

static bool measure_the_same(const struct profile_info *one, const struct profile_info *other)
{
	bool are_counts = is_a_count(one->unit) && is_a_count(other->unit);

	return !strcmp(one->type, other->type) && (are_counts || !strcmp(one->unit, other->unit));
}

bool import_match_units(struct profile *one, struct profile *other)
{
	if (!measure_the_same(profile_info(one), profile_info(other)))
		return false;
	if (profile_count_scale(one) == profile_count_scale(other))
		return true;
	return allow_fractions(one) && allow_fractions(other);
}

bool import_begin(struct import *import, const struct profile_info *info, struct err *err)
{
	if (!import->profile) {
		import->profile = create_profile(info);
		import->functions = TABLE_OF_KEYS(struct known_function);
	}

	const struct profile_info *have = profile_info(import->profile);
	if (!measure_the_same(have, info)) {
		err_set(err, "it measures %s/%s, and the files before it %s/%s", info->type,
			info->unit, have->type, have->unit);
		return err_hint(
			err, "to add up their samples anyway, convert each with -f folded first");
	}

	if (have->value_count > 1 && !profile_is_time(import->profile) && !info->value_types) {
		err_set(err, "it lacks the %s of the files before it", have->value_types[0].type);
		return err_hint(err, "give it first, and those are left out for all");
	}

	/* Whole counts and fractions add up, as fractions. */
	bool has_fractions = !strcmp(info->unit, PROFILE_MILLIONTHS);
	if (has_fractions && !allow_fractions(import->profile))
		return reject_sum(err);
	import->scale = has_fractions ? 1 : profile_count_scale(import->profile);
	merge_times(import->profile, info);
	import->start_unix_ns = MIN(MAX(info->start_unix_ns, 0), IMPORT_MAX_NS - 1);
	import->duration_ns = MIN(MAX(info->duration_ns, 0), IMPORT_MAX_NS - 1);

	/* One file's comments do not hold for the sum. */
	if (++import->files > 1) {
		AUTO(free) char *comment = xasprintf("merged from %zu profiles", import->files);

		profile_clear_comments(import->profile);
		profile_add_comment(import->profile, comment);
	}
	return true;
}

void import_comment(struct import *import, const char *text)
{
	if (import->files == 1)
		profile_add_comment(import->profile, text);
	*VEC_PUSH(import->comments) =
		(struct dated_comment){ text, import->start_unix_ns,
					import->start_unix_ns + import->duration_ns };
}

const char *import_text(struct import *import, const void *bytes, size_t size)
{
	AUTO(free) char *escaped = text_escape(bytes, size);

	return strpool_intern(&import->texts, escaped);
}

uint32_t import_function(struct import *import, const struct profile_function *function)
{
	struct known_function key = { function->name, function->mangled, function->file,
				      function->first_line, function->kind };
	uint32_t id = table_intern(&import->functions, &key);

	if (id > profile_function_count(import->profile))
		profile_add_function(import->profile, function);
	return id;
}

bool import_sample(struct import *import, const struct profile_sample *sample, uint32_t *number,
		   struct err *err)
{
	const struct profile_info *info = profile_info(import->profile);

	*number = 0;
	if (sample->count < 0 || sample->amount < 0) {
		err_set(err, "it has negative values, as a difference of two profiles does");
		return err_hint(err, "compare the two themselves: lspy report --diff BASE FILE");
	}
	if (sample->count > (INT64_MAX - info->count) / import->scale ||
	    sample->amount > (INT64_MAX - info->total) / import->scale)
		return reject_sum(err);
	if (!import_check_depth(sample->depth, err))
		return false;
	if (profile_bytes(import->profile) >> 20 >= MAX_PROFILE_MIB)
		return err_set(err, "too large: its stacks need over %d MiB", MAX_PROFILE_MIB);
	if (!sample->count && !sample->amount)
		return true;

	const int64_t values[] = { sample->count * import->scale, sample->amount * import->scale };
	struct profile_sample added = *sample;

	added.values = values + ARRAY_SIZE(values) - info->value_count;
	*number = profile_add_sample(import->profile, &added);
	return true;
}

void import_guard(struct import *import)
{
	profile_destroy(import->profile);
	free(import->comments.items);
	table_deinit(&import->functions);
	strpool_deinit(&import->texts);
	strpool_deinit(&import->endpoints);
}
