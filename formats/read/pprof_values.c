#include "formats/read/pprof_values.h"

#include <string.h>
#include <sys/param.h>

#define TYPE_LIST_SIZE 256

static int64_t nanoseconds_per(const char *unit)
{
	static const char *const units[] = { "nanoseconds", "microseconds", "milliseconds",
					     "seconds" };
	int64_t scale = 1;

	for (size_t i = 0; i < ARRAY_SIZE(units); i++, scale *= 1000)
		if (!strcmp(unit, units[i]))
			return scale;
	return 0;
}

/* SIZE_MAX if the file has none of that name. */
static size_t find_type(const struct pprof_types *types, const char *name)
{
	for (size_t i = 0; name && i < types->file->n_sample_types; i++)
		if (!strcmp(types->all[i].type, name))
			return i;
	return SIZE_MAX;
}

/* Whether each type has a value in any sample.  The array is malloc'd. */
static bool *find_values(const Pprof__Profile *file)
{
	bool *has_values = xcalloc(file->n_sample_types, sizeof *has_values);

	for (size_t i = 0; i < file->n_samples; i++)
		for (size_t k = 0; k < MIN(file->samples[i]->n_values, file->n_sample_types); k++)
			has_values[k] |= file->samples[i]->values[k] != 0;
	return has_values;
}

/* The one that the pprof tool would show, unless all its values are 0. */
static size_t default_type(const struct pprof_types *types)
{
	const Pprof__Profile *file = types->file;
	AUTO(free) bool *has_values = find_values(file);
	size_t named = find_type(types, types->default_type);
	size_t usual = MIN(named, file->n_sample_types - 1);

	for (size_t i = file->n_sample_types; !has_values[usual] && i--;)
		if (has_values[i])
			return i;
	return usual;
}

/* The names of the types but two, with commas between them; NULL if there are none. */
static const char *list_types(const struct pprof_types *types, struct import *import, size_t except,
			      size_t also_except)
{
	char list[TYPE_LIST_SIZE];
	size_t length = 0;

	for (size_t i = 0; i < types->file->n_sample_types && length < sizeof list; i++)
		if (i != except && i != also_except)
			length += (size_t)snprintf(list + length, sizeof list - length, "%s%s",
						   length ? ", " : "", types->all[i].type);
	return length ? import_text(import, list, strlen(list)) : NULL;
}

static bool choose_type(size_t *index, const struct pprof_types *types, struct import *import,
			struct err *err)
{
	const struct import *model = import->profile || !import->peer ? import : import->peer;
	const char *wanted = import->sample_type;

	if (!wanted && model->profile && model->other_types)
		wanted = profile_info(model->profile)->type;
	*index = find_type(types, wanted);
	if (*index == SIZE_MAX && import->sample_type) {
		const char *names = list_types(types, import, SIZE_MAX, SIZE_MAX);

		err_set_kind(err, ERR_USAGE, "it has no sample type '%s'", wanted);
		return err_hint(err, "its types are: %s", names ? names : "");
	}
	if (*index == SIZE_MAX)
		*index = default_type(types);
	return true;
}

/* Time goes with the first count.  In a file of lspy's, so does any value.  SIZE_MAX for none. */
static size_t find_count(const struct pprof_values *values, const struct pprof_types *types)
{
	for (size_t i = 0; (values->scale || types->from_lspy) && i < types->file->n_sample_types;
	     i++)
		if (!strcmp(types->all[i].unit, "count"))
			return i == values->value_index ? SIZE_MAX : i;
	return SIZE_MAX;
}

bool pprof_values_choose(struct pprof_values *values, const struct pprof_types *types,
			 struct import *import, struct err *err)
{
	if (!choose_type(&values->value_index, types, import, err))
		return false;

	const struct profile_value_type *chosen = &types->all[values->value_index];
	values->scale = nanoseconds_per(chosen->unit);
	values->count_index = find_count(values, types);
	if (!import->profile)
		import->other_types =
			list_types(types, import, values->value_index, values->count_index);

	bool counts_things = values->count_index != SIZE_MAX && !values->scale;
	values->info = (struct profile_info){
		.value_types = counts_things ? &types->all[values->count_index] : NULL,
		.type = chosen->type,
		.unit = values->scale ? "nanoseconds" : chosen->unit,
		.start_unix_ns = types->file->start_unix_ns,
		.duration_ns = types->file->duration_ns,
	};

	const char *period_unit = types->period_unit ? types->period_unit : chosen->unit;
	int64_t period_scale = values->scale ? nanoseconds_per(period_unit) : 1;
	if (__builtin_mul_overflow(MAX(types->file->period, 0), period_scale, &values->info.period))
		values->info.period = 0;
	return true;
}
