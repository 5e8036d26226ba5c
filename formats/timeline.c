#include "formats/timeline.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/label_rules.h"

enum timeline_coverage timeline_coverage(const struct profile *profile)
{
	size_t count;
	const struct profile_moment *moments = profile_moments(profile, &count);
	int64_t amount = 0;

	if (!count)
		return TIMELINE_NONE;
	for (size_t i = 0; i < count; i++)
		amount += moments[i].amount;
	return amount == profile_info(profile)->total ? TIMELINE_WHOLE : TIMELINE_PART;
}

int64_t timeline_length_ns(const struct profile *profile)
{
	size_t count;
	const struct profile_moment *moments = profile_moments(profile, &count);
	int64_t start = profile_info(profile)->start_unix_ns, length = 0;
	bool lasts = profile_is_wall_time(profile);

	for (size_t i = 0; i < count; i++)
		length = MAX(length, moments[i].unix_ns - start + (lasts ? moments[i].amount : 0));
	return length;
}

/* How many of a moment's ticks lie in its first `ns`.  Neighbouring stretches thus add up. */
static int64_t ticks_within(const struct profile_moment *moment, int64_t ns)
{
	if (ns >= moment->amount)
		return moment->count;
	return (int64_t)floor((double)moment->count * ((double)ns / (double)moment->amount));
}

/* `from` and `to` count from the moment's own time.  False if nothing is left. */
static bool cut(struct profile_moment *moment, bool lasts, int64_t from, int64_t to)
{
	if (!lasts || !moment->amount)
		return from <= 0 && to > 0;
	from = MAX(from, 0);
	to = MIN(to, moment->amount);
	if (from >= to)
		return false;
	moment->count = ticks_within(moment, to) - ticks_within(moment, from);
	moment->unix_ns += from;
	moment->amount = to - from;
	return true;
}

void stretch_init(struct stretch *stretch, const struct profile *profile, int64_t from_ns,
		  int64_t to_ns)
{
	size_t count;
	const struct profile_moment *moments = profile_moments(profile, &count);
	const struct profile_info *info = profile_info(profile);
	bool lasts = profile_is_wall_time(profile);

	*stretch = (struct stretch){ 0 };
	if (!count)
		return;

	int64_t length = timeline_length_ns(profile);
	stretch->values = xcalloc(profile_sample_count(profile) + 1, sizeof *stretch->values);
	stretch->start_unix_ns = info->start_unix_ns + from_ns;
	stretch->duration_ns = MAX((to_ns ? MIN(to_ns, length) : length) - from_ns, 0);
	for (size_t i = 0; i < count; i++) {
		struct profile_moment moment = moments[i];
		int64_t offset = moment.unix_ns - info->start_unix_ns;

		if (!cut(&moment, lasts, from_ns - offset, to_ns ? to_ns - offset : INT64_MAX))
			continue;
		stretch->values[moment.sample][0] += moment.count;
		stretch->values[moment.sample][1] += moment.amount;
		*VEC_PUSH(stretch->moments) = moment;
	}
}

void stretch_guard(struct stretch *stretch)
{
	free(stretch->moments.items);
	free(stretch->values);
}

bool stretch_take_values(const struct stretch *stretch, struct profile_cursor *cursor)
{
	struct profile_sample *sample = &cursor->sample;

	if (!stretch->values)
		return false;
	sample->values = stretch->values[cursor->position];
	sample->count = sample->values[0];
	sample->amount = sample->values[1];
	return sample->count || sample->amount;
}

static uint32_t track_of(struct tracks *tracks, const struct profile_sample *sample)
{
	AUTO(free) char *name = timeline_thread_name(sample);
	struct track key = {
		.name = name ? strpool_intern(&tracks->names, name) : NULL,
		.pid = profile_sample_get(sample, LABEL_PID),
	};

	return table_intern(&tracks->all, &key);
}

static void add_to_track(struct tracks *tracks, uint32_t id, const struct profile_moment *moment)
{
	struct track *track = table_at(&tracks->all, id);

	track->total += moment->amount;
	*VEC_PUSH(track->moments) = *moment;
}

static int earliest_first(const void *a, const void *b)
{
	const struct profile_moment *left = a, *right = b;

	if (left->unix_ns != right->unix_ns)
		return left->unix_ns < right->unix_ns ? -1 : 1;
	return (left->sample > right->sample) - (left->sample < right->sample);
}

static int busiest_first(const void *a, const void *b)
{
	const struct track *left = a, *right = b;

	if (left->total != right->total)
		return left->total > right->total ? -1 : 1;
	return strcmp(left->name ? left->name : "", right->name ? right->name : "");
}

void tracks_init(struct tracks *tracks, const struct profile *profile, bool in_time_order)
{
	AUTO(free)
	uint32_t *track_ids = xcalloc(profile_sample_count(profile) + 1, sizeof(uint32_t));
	AUTO(profile_cursor) struct profile_cursor cursor = { .labels_only = true };
	size_t count;
	const struct profile_moment *moments = profile_moments(profile, &count);

	*tracks = (struct tracks){ .all = TABLE_OF(struct track, total) };
	while (profile_next(profile, &cursor)) {
		struct profile_moment whole = { .sample = cursor.position,
						.count = cursor.sample.count,
						.amount = cursor.sample.amount };

		track_ids[cursor.position] = track_of(tracks, &cursor.sample);
		if (!in_time_order)
			add_to_track(tracks, track_ids[cursor.position], &whole);
	}
	for (size_t i = 0; in_time_order && i < count; i++)
		add_to_track(tracks, track_ids[moments[i].sample], &moments[i]);

	/* Viewers refuse a file that has no thread. */
	if (!tracks->all.count)
		table_intern(&tracks->all, &(struct track){ 0 });
	table_sort(&tracks->all, busiest_first);
	for (uint32_t id = 1; id <= tracks->all.count; id++)
		VEC_SORT(((struct track *)table_at(&tracks->all, id))->moments, earliest_first);
}

void tracks_guard(struct tracks *tracks)
{
	for (uint32_t id = 1; id <= tracks->all.count; id++)
		free(((struct track *)table_at(&tracks->all, id))->moments.items);
	table_deinit(&tracks->all);
	strpool_deinit(&tracks->names);
}

char *timeline_thread_name(const struct profile_sample *sample)
{
	const char *name = profile_sample_get(sample, LABEL_THREAD_NAME);
	const char *tid = profile_sample_get(sample, LABEL_TID);
	const char *pid = profile_sample_get(sample, LABEL_PID);
	const char *title = profile_sample_get(sample, LABEL_PROCESS_TITLE);

	if (title && tid && pid && !strcmp(tid, pid))
		name = title;
	if (name && tid)
		return xasprintf("[thread %s: %s]", tid, name);
	return name || tid ? xasprintf("[thread %s]", name ? name : tid) : NULL;
}
