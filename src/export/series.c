#include "src/export/series.h"

#include <stdio.h>
#include <string.h>

#include "base/label_rules.h"

static enum label_push push_rule_of(const struct series *series, const char *key)
{
	const struct label_rule *rule = label_rule_named(key);

	for (size_t i = 0; i < series->fixed_count; i++)
		if (!strcmp(series->fixed[i].key, key))
			return LABEL_PUSH_ALWAYS;
	return rule ? rule->push : LABEL_PUSH_IF_ROOM;
}

static bool try_to_admit(struct series *series, const struct profile_label *labels, size_t count,
			 size_t limit)
{
	AUTO(free) char *text = NULL;
	size_t size;
	FILE *out = xopen_memstream(&text, &size);

	/* No label holds a control character. */
	for (size_t i = 0; i < count; i++)
		fprintf(out, "%s\n%s\n", labels[i].key, labels[i].value);
	fclose(out);
	if (strpool_count(&series->seen) < limit)
		strpool_intern(&series->seen, text);
	return strpool_find(&series->seen, text);
}

static void blur(const struct series *series, struct profile_label *labels, size_t count,
		 enum label_push rule)
{
	for (size_t i = 0; i < count; i++)
		if (push_rule_of(series, labels[i].key) == rule)
			labels[i].value = LABEL_OTHER;
}

size_t series_admit(struct series *series, struct profile_label *labels, size_t count)
{
	size_t kept = 0;

	for (size_t i = 0; i < count; i++)
		if (push_rule_of(series, labels[i].key) != LABEL_PUSH_NEVER)
			labels[kept++] = labels[i];
	if (try_to_admit(series, labels, kept, SERIES_WHOLE_MAX))
		return kept;
	blur(series, labels, kept, LABEL_PUSH_PER_WORKER);
	if (!try_to_admit(series, labels, kept, SERIES_MAX))
		blur(series, labels, kept, LABEL_PUSH_IF_ROOM);
	return kept;
}

void series_deinit(struct series *series)
{
	strpool_deinit(&series->seen);
}
