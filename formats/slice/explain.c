#include "formats/slice/explain.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/label_rules.h"
#include "formats/request_counts.h"
#include "formats/timeline.h"

enum {
	LISTED_NAMES_MAX = 16,
};

static char *joined(const struct strpool *list)
{
	char *text = xstrdup("");

	for (size_t i = 0; i < strpool_count(list) && i <= LISTED_NAMES_MAX; i++) {
		AUTO(free) char *before = text;
		const char *name = i < LISTED_NAMES_MAX ? strpool_at(list, i) : "...";

		text = xasprintf("%s%s%.80s", before, i ? ", " : "", name);
	}
	return text;
}

/* Adds the keys of all labels or, given a `key`, its values. */
static void collect(struct strpool *list, const struct profile *profile, const char *key)
{
	AUTO(profile_cursor) struct profile_cursor cursor = { .labels_only = true };

	while (profile_next(profile, &cursor)) {
		for (size_t i = 0; i < cursor.sample.label_count; i++) {
			const struct profile_label *label = &cursor.sample.labels[i];

			if (!key)
				strpool_intern(list, label->key);
			else if (!strcmp(label->key, key))
				strpool_intern(list, label->value);
		}
	}
}

void explain_collect_labels(struct strpool *keys, const struct profile *profile)
{
	collect(keys, profile, NULL);
	if (profile_is_heap(profile))
		strpool_intern(keys, PROFILE_CLASS_LABEL);
}

static bool check_labels(const struct slice *slice, const struct strpool *keys, struct err *err)
{
	for (size_t i = 0; i < slice->where.count; i++) {
		const char *key = slice->where.items[i].key;

		if (!strpool_find(keys, key))
			return err_set_kind(err, ERR_USAGE, "--where: there is no label '%s'", key);
	}
	if (slice->by == SLICE_BY_LABEL && !strpool_find(keys, slice->label))
		return err_set_kind(err, ERR_USAGE,
				    "--by takes function, line, file, package or a label, not '%s'",
				    slice->label);
	return true;
}

bool explain_prepare(struct slice *slice, const struct strpool *keys, struct err *err)
{
	if (slice_compile(slice, err) && check_labels(slice, keys, err))
		return true;
	if (!strpool_count(keys))
		return err_hint(err, "this profile has no labels");

	AUTO(free) char *list = joined(keys);
	return err_hint(err, "the labels are %s", list);
}

static bool explain_stretch(const struct profile *profile, struct err *err)
{
	err_set_kind(err, ERR_NO_SAMPLES, "no sample matches the stretch of --from and --to");
	if (!profile)
		return false;
	return err_hint(err, "the timeline ends at %.2f s",
			(double)timeline_length_ns(profile) / NS_PER_SECOND);
}

static bool explain_duration(const struct profile *profile, struct err *err)
{
	AUTO(profile_cursor) struct profile_cursor cursor = { .labels_only = true };
	int32_t oldest = -1;

	while (profile && profile_next(profile, &cursor)) {
		const char *age = profile_sample_get(&cursor.sample, LABEL_REQUEST_AGE);

		oldest = MAX(oldest, request_age_step(age));
	}
	err_set_kind(err, ERR_NO_SAMPLES, "no request was seen to take as long as --slower-than");
	if (oldest < 0)
		return err_hint(err, "only sampling with --requests shows how long they take");
	return err_hint(err, "the slowest took %s", request_age_text(oldest).text);
}

static bool explain_conditions(const struct slice *slice, const struct profile *profile,
			       struct err *err)
{
	err_set_kind(err, ERR_NO_SAMPLES, "no sample matches --where");
	for (size_t i = 0; profile && i < slice->where.count; i++) {
		const char *key = slice->where.items[i].key;
		AUTO(strpool_deinit) struct strpool values = { 0 };

		collect(&values, profile, key);

		AUTO(free) char *list = joined(&values);
		err_hint(err, "the values of %s are %s", key, list);
	}
	return false;
}

static bool explain_pattern(const struct slice *slice, const char *option,
			    const struct patterns *patterns, struct err *err)
{
	err_set_kind(err, ERR_NO_SAMPLES, "no frame matches %s '%s'", option,
		     patterns->all.items[0].text);
	return err_hint(err, "it is matched against names and files, and minds their case%s",
			slice->all_frames ? "" : "; --all-frames adds the runtime's own");
}

bool explain_outcome(const struct slice *slice, const struct slice_outcome *outcome,
		     const struct profile *profile, struct err *err)
{
	if (slice->has_stretch && !outcome->in_stretch)
		return explain_stretch(profile, err);
	if (slice->slower_than_ns && !outcome->has_slow_request)
		return explain_duration(profile, err);
	if (slice->where.count && !outcome->labels_matched)
		return explain_conditions(slice, profile, err);
	if (slice->focus.all.count && !outcome->focus_matched)
		return explain_pattern(slice, "--focus", &slice->focus, err);
	if (slice->callers.all.count && !outcome->callers_matched)
		return explain_pattern(slice, "--callers", &slice->callers, err);
	return true;
}
