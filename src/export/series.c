#include "src/export/series.h"

#include <stdio.h>
#include <string.h>

#define OTHER "other"

enum variety {
	FEW_VALUES,
	MANY_VALUES,
	ONE_FOR_EACH_WORKER,
	NEVER_SENT,
};

/* Any other label has MANY_VALUES. */
static const struct {
	const char *key;
	enum variety variety;
} varieties[] = {
	{ "runtime", FEW_VALUES },
	{ "vm_state", FEW_VALUES },
	{ "wait", FEW_VALUES },
	{ "inlining", FEW_VALUES },
	{ "pid", ONE_FOR_EACH_WORKER },
	{ "process_title", ONE_FOR_EACH_WORKER },
	{ "thread_name", ONE_FOR_EACH_WORKER },
	{ "tid", NEVER_SENT },
	{ "native_leaf", NEVER_SENT },
};

static enum variety variety_of(const struct series *series, const char *key)
{
	for (size_t i = 0; i < series->fixed_count; i++)
		if (!strcmp(series->fixed[i].key, key))
			return FEW_VALUES;
	for (size_t i = 0; i < ARRAY_SIZE(varieties); i++)
		if (!strcmp(varieties[i].key, key))
			return varieties[i].variety;
	return MANY_VALUES;
}

static bool try_to_admit(struct series *series, const struct profile_label *labels, size_t count,
			 size_t limit)
{
	AUTO(free) char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		out_of_memory();
	/* No label holds a control character. */
	for (size_t i = 0; i < count; i++)
		fprintf(out, "%s\n%s\n", labels[i].key, labels[i].value);
	fclose(out);
	if (strpool_count(&series->seen) < limit)
		strpool_intern(&series->seen, text);
	return strpool_find(&series->seen, text);
}

static void blur(const struct series *series, struct profile_label *labels, size_t count,
		 enum variety variety)
{
	for (size_t i = 0; i < count; i++)
		if (variety_of(series, labels[i].key) == variety)
			labels[i].value = OTHER;
}

size_t series_admit(struct series *series, struct profile_label *labels, size_t count)
{
	size_t kept = 0;

	for (size_t i = 0; i < count; i++)
		if (variety_of(series, labels[i].key) != NEVER_SENT)
			labels[kept++] = labels[i];
	if (try_to_admit(series, labels, kept, SERIES_WHOLE_MAX))
		return kept;
	blur(series, labels, kept, ONE_FOR_EACH_WORKER);
	if (!try_to_admit(series, labels, kept, SERIES_MAX))
		blur(series, labels, kept, MANY_VALUES);
	return kept;
}

void series_deinit(struct series *series)
{
	strpool_deinit(&series->seen);
}
