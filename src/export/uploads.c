#include "src/export/uploads.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/label_rules.h"
#include "formats/write/format.h"

#define NS_PER_MINUTE (60 * NS_PER_SECOND)

/* The server refuses a stamp that is an hour old by its own clock. */
#define OLDEST_NS (59 * NS_PER_MINUTE)

/* A longer period is stamped this long before its end, which leaves the rest for retries. */
#define LONGEST_PERIOD_NS (30 * NS_PER_MINUTE)

/* Of profiles with the same labels in the same millisecond, a query counts only one. */
#define STAMP_STEP_NS NS_PER_MS

enum {
	SAMPLES_MAX = 16000,
	DEPTH_MAX = 1000,

	/* The rate limiter never lets more than 2 MiB through at once.  The rest is room for the
	 * sample that crosses the line. */
	UNPACKED_BYTES_MAX = 1536 << 10,
};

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

size_t series_admit(void *context, struct profile_label *labels, size_t count)
{
	struct series *series = context;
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

struct uploads *uploads_create(const struct profile *profile, struct upload_history *history)
{
	AUTO(profile_cursor) struct profile_cursor cursor = { 0 };
	const struct profile_info *info = profile_info(profile);
	struct uploads *uploads = xcalloc(1, sizeof *uploads);
	struct pprof_part part = {
		.samples = SAMPLES_MAX,
		.depth = DEPTH_MAX,
		.unpacked_bytes = UNPACKED_BYTES_MAX,
		.change_labels = series_admit,
		.context = &history->series,
	};

	uploads->end_unix_ns = info->start_unix_ns + info->duration_ns;
	uploads->rate = (NS_PER_SECOND + info->period / 2) / MAX(info->period, 1);

	int64_t start = MAX(info->start_unix_ns, uploads->end_unix_ns - LONGEST_PERIOD_NS);
	/* Once the clock has been set back, the earlier stamps lie in the future. */
	if (history->last_unix_ns > start + NS_PER_MINUTE)
		history->last_unix_ns = 0;
	while (cursor.position < profile_sample_count(profile)) {
		struct upload upload = { .unix_ns = MAX(start,
							history->last_unix_ns + STAMP_STEP_NS) };
		FILE *out = xopen_memstream(&upload.body, &upload.size);

		part.start_unix_ns = upload.unix_ns;
		pprof_write_part(out, profile, &cursor, &part);
		fclose(out);
		history->last_unix_ns = upload.unix_ns;
		uploads->bytes += upload.size;
		*VEC_PUSH(uploads->parts) = upload;
	}
	return uploads;
}

void uploads_destroy(struct uploads *uploads)
{
	if (!uploads)
		return;
	for (size_t i = 0; i < uploads->parts.count; i++)
		free(uploads->parts.items[i].body);
	free(uploads->parts.items);
	free(uploads);
}

bool upload_is_too_old(const struct upload *upload, int64_t now_unix_ns)
{
	return now_unix_ns - upload->unix_ns > OLDEST_NS;
}
