#include "src/export/continuous.h"

#include <ctype.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/label_rules.h"
#include "base/text.h"
#include "base/worker.h"
#include "src/cli/say.h"
#include "src/export/push.h"

#define DEFAULT_PUSH_PERIOD_NS (10 * NS_PER_SECOND)
#define SHORTEST_PERIOD_NS (50 * NS_PER_MS)
#define MS_PER_SECOND 1000
#define BACKLOG_PROFILES 16
#define BACKLOG_BYTES (64 << 20)

/* Pyroscope refuses an upload that has more labels on a series.  It adds four, one of which is
 * service_name. */
#define SERIES_LABELS_MAX 30
#define SERVER_LABELS 4

/* Where the files of one -o go. */
struct destination {
	char *before, *after; /* what stands around the stamp in a file's path */
	const struct format *format;
	VEC(char *) kept; /* the paths of the files that were written, oldest first */
};

typedef VEC(struct destination) destinations;

struct continuous {
	const struct continuous_options *options;
	const struct outputs *outputs;
	struct worker *worker;
	struct push *push;
	size_t submitted;
	atomic_size_t lost;

	/* The worker's own. */
	int64_t last_ms; /* in the latest stamp */
	destinations destinations;
};

static bool is_label_key(const char *key, size_t length)
{
	for (size_t i = 0; i < length; i++)
		if (!isalnum((unsigned char)key[i]) && key[i] != '_' && key[i] != '.')
			return false;
	return length && !isdigit((unsigned char)*key);
}

/* A saved profile may be uploaded later, so this holds without --push too. */
static bool check_label_count(const struct continuous_options *options, size_t count,
			      struct err *err)
{
	size_t most = SERIES_LABELS_MAX - SERVER_LABELS;

	for (size_t key = 0; key < LABEL_KEY_COUNT; key++)
		most -= label_rules[key].push != LABEL_PUSH_NEVER;
	for (size_t i = 0; i < options->labels.count; i++)
		count += strcmp(options->labels.items[i].key, "service_name") != 0;
	if (count <= most)
		return true;
	err_set_kind(err, ERR_USAGE, "at most %zu labels can be given, besides service_name", most);
	return err_hint(err, "Pyroscope takes %d on a series, its own and lspy's included",
			SERIES_LABELS_MAX);
}

bool continuous_add_label(void *context, const char *text, struct err *err)
{
	struct continuous_options *options = context;
	size_t length = strcspn(text, "=");
	AUTO(free) char *key = xasprintf("%.*s", (int)length, text);
	bool taken = label_rule_named(key);

	if (!is_label_key(text, length) || !text[length] || !text[length + 1]) {
		err_set_kind(err, ERR_USAGE, "--label needs KEY=VALUE, not '%s'", text);
		return err_hint(
			err, "a key is made of letters, digits, _ and ., as in --label env=prod");
	}
	for (size_t i = 0; i < options->labels.count; i++)
		taken |= !strcmp(key, options->labels.items[i].key);
	if (taken)
		return err_set_kind(err, ERR_USAGE, "the label %s is already in use", key);
	text += length + 1;
	*VEC_PUSH(options->labels) =
		(struct profile_label){ TAKE(key), text_escape(text, strlen(text)) };
	return check_label_count(options, 0, err);
}

bool continuous_check_chosen(const struct continuous_options *options, const char *key,
			     size_t count, struct err *err)
{
	for (size_t i = 0; i < options->labels.count; i++)
		if (!strcmp(key, options->labels.items[i].key))
			return err_set_kind(err, ERR_USAGE, "the label %s is already in use", key);
	return check_label_count(options, count, err);
}

void continuous_options_deinit(struct continuous_options *options)
{
	for (size_t i = 0; i < options->labels.count; i++) {
		free((char *)options->labels.items[i].key);
		free((char *)options->labels.items[i].value);
	}
	free(options->labels.items);
}

void continuous_label(const struct continuous_options *options, struct profile *profile)
{
	profile_set_labels(profile, options->labels.items, options->labels.count);
}

static bool writes_files(const struct continuous_options *options, const struct outputs *outputs)
{
	return !options->url || outputs->paths.count || options->keep;
}

/* The stamp goes before the suffix of `path`; or, if that is a folder, into the default name in
 * it.  This is settled once, since the folder may be gone for a while. */
static struct destination destination_of(const struct outputs *outputs, const char *path,
					 const char *stem)
{
	const char *suffix = format_suffix_in(path);
	struct stat status;

	if (stat(path, &status) || !S_ISDIR(status.st_mode))
		return (struct destination){
			.before = xasprintf("%.*s-", (int)(suffix - path), path),
			.after = xstrdup(suffix),
			.format = outputs_format(outputs, path),
		};

	const struct format *format = outputs_format(outputs, NULL);
	const char *slash = path[strlen(path) - 1] == '/' ? "" : "/";
	return (struct destination){
		.before = xasprintf("%s%s%s-", path, slash, stem),
		.after = xstrdup(format->suffixes[0]),
		.format = format,
	};
}

static destinations find_destinations(const struct outputs *outputs, const char *stem)
{
	destinations all = { 0 };

	for (size_t i = 0; i < outputs->paths.count; i++)
		*VEC_PUSH(all) = destination_of(outputs, outputs->paths.items[i], stem);
	if (!all.count)
		*VEC_PUSH(all) = destination_of(outputs, ".", stem);
	return all;
}

static void destinations_guard(destinations *all)
{
	for (size_t i = 0; i < all->count; i++) {
		struct destination *destination = &all->items[i];

		for (size_t file = 0; file < destination->kept.count; file++)
			free(destination->kept.items[file]);
		free(destination->kept.items);
		free(destination->before);
		free(destination->after);
	}
	free(all->items);
}

static char *path_at(const struct destination *destination, const char *stamp)
{
	return xasprintf("%s%s%s", destination->before, stamp, destination->after);
}

/* `path` must outlive the result, which needs no outputs_deinit(). */
static struct outputs one_output(const struct outputs *outputs, const char **path)
{
	return (struct outputs){
		.paths = { .items = path, .count = 1 },
		.format = outputs->format,
		.thread_roots = outputs->thread_roots,
		.slice = outputs->slice,
		/* Rescuing each period from a full disk would fill the next one. */
		.no_rescue = true,
		.no_viewer_hint = true,
	};
}

static bool check_files(const struct outputs *outputs, struct err *err)
{
	for (size_t i = 0; i < outputs->paths.count; i++) {
		const char *path = outputs->paths.items[i];
		struct stat status;

		if (!*path || !strcmp(path, "-") ||
		    (!stat(path, &status) && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)))
			return err_set_kind(err, ERR_USAGE,
					    "--every writes a file per period, so -o must name a "
					    "file or a folder");
	}

	AUTO(destinations) destinations all = find_destinations(outputs, "lspy");
	for (size_t i = 0; i < all.count; i++) {
		AUTO(free) char *path = path_at(&all.items[i], "YYYYMMDD-HHMMSS");
		const char *paths[] = { path };
		struct outputs output = one_output(outputs, paths);

		if (!outputs_check(&output, err))
			return false;
	}
	return true;
}

bool continuous_check(struct continuous_options *options, struct outputs *outputs, struct err *err)
{
	if (options->keep && !options->every_ns)
		return err_set_kind(err, ERR_USAGE, "--keep needs --every");
	if (options->every_ns && options->every_ns < SHORTEST_PERIOD_NS)
		return err_set_kind(err, ERR_USAGE, "--every must be at least %d ms",
				    (int)(SHORTEST_PERIOD_NS / NS_PER_MS));
	if (options->url &&
	    !push_check(options->url, options->labels.items, options->labels.count, err))
		return false;
	if (!writes_files(options, outputs)) {
		options->every_ns = options->every_ns ? options->every_ns : DEFAULT_PUSH_PERIOD_NS;
		return true;
	}
	return options->every_ns ? check_files(outputs, err) : outputs_check(outputs, err);
}

/* When the period began.  In UTC, so that no name comes twice when the clocks go back. */
static char *make_stamp(struct continuous *continuous, const struct profile *profile)
{
	int64_t start_ms = profile_info(profile)->start_unix_ns / NS_PER_MS;

	/* A period that was cut short must not be overwritten by the next. */
	if (start_ms <= continuous->last_ms && start_ms > continuous->last_ms - MS_PER_SECOND)
		start_ms = continuous->last_ms + 1;

	time_t second = start_ms / MS_PER_SECOND;
	bool precise = continuous->options->every_ns < NS_PER_SECOND ||
		       second == continuous->last_ms / MS_PER_SECOND;
	struct tm calendar;
	char text[32];

	continuous->last_ms = start_ms;
	strftime(text, sizeof text, "%Y%m%d-%H%M%S", gmtime_r(&second, &calendar));
	return precise ? xasprintf("%s_%03d", text, (int)(start_ms % MS_PER_SECOND))
		       : xstrdup(text);
}

/* Only a file that was written counts, so a full disk costs none of the good ones. */
static void keep_newest(struct destination *destination, const char *path, size_t count)
{
	*VEC_PUSH(destination->kept) = xstrdup(path);
	if (destination->kept.count <= count)
		return;

	char **paths = destination->kept.items;
	unlink(paths[0]);
	free(paths[0]);
	destination->kept.count--;
	memmove(paths, paths + 1, destination->kept.count * sizeof *paths);
}

static bool write_period(struct continuous *continuous, const struct profile *profile)
{
	AUTO(free) char *stamp = make_stamp(continuous, profile);
	bool whole = true;

	for (size_t i = 0; i < continuous->destinations.count; i++) {
		struct destination *destination = &continuous->destinations.items[i];
		AUTO(free) char *path = path_at(destination, stamp);
		const char *paths[] = { path };
		struct outputs output = one_output(continuous->outputs, paths);
		struct err err;

		output.format = destination->format->names[0];
		if (!outputs_save(&output, profile, NULL, &err)) {
			say_error(&err);
			whole = false;
		} else if (continuous->options->keep) {
			keep_newest(destination, path, (size_t)continuous->options->keep);
		}
	}
	return whole;
}

/* With --push and no --every, the whole run is one period, and its files have no stamp. */
static bool write_files(struct continuous *continuous, const struct profile *profile)
{
	struct err err;

	if (continuous->options->every_ns)
		return write_period(continuous, profile);
	if (outputs_save(continuous->outputs, profile, NULL, &err))
		return true;
	say_error(&err);
	return false;
}

static void save(void *context, void *profile)
{
	struct continuous *continuous = context;

	continuous_label(continuous->options, profile);
	if (writes_files(continuous->options, continuous->outputs) &&
	    !write_files(continuous, profile))
		continuous->lost++;
	if (continuous->push)
		push_profile(continuous->push, profile);
	profile_destroy(profile);
}

/* On the sampler's thread, so it prints nothing: the worker may be stuck in a write to stderr. */
static void drop(void *context, void *profile)
{
	((struct continuous *)context)->lost++;
	profile_destroy(profile);
}

struct continuous *continuous_start(const struct continuous_options *options,
				    const struct outputs *outputs, const char *program,
				    const char *stem, struct err *err)
{
	struct continuous *continuous = xcalloc(1, sizeof *continuous);
	struct worker_job job = { save, drop, continuous, BACKLOG_PROFILES, BACKLOG_BYTES };
	struct err ignored;

	continuous->options = options;
	continuous->outputs = outputs;
	if (options->every_ns)
		continuous->destinations = find_destinations(outputs, stem);
	if (options->url)
		continuous->push = push_start(options->url, options->labels.items,
					      options->labels.count, program, err);
	if ((!options->url || continuous->push) && (continuous->worker = worker_start(&job, err)))
		return continuous;
	continuous_finish(continuous, &ignored);
	return NULL;
}

void continuous_submit(struct continuous *continuous, struct profile *profile)
{
	continuous->submitted++;
	worker_give(continuous->worker, profile, profile_bytes(profile));
}

bool continuous_finish(struct continuous *continuous, struct err *err)
{
	worker_finish(continuous->worker);

	bool whole = !continuous->push || push_finish(continuous->push, err);
	if (continuous->lost && !whole)
		say_error(err);
	if (continuous->lost)
		whole = err_set(err, "%zu of %zu periods could not be written",
				(size_t)continuous->lost, continuous->submitted);
	destinations_guard(&continuous->destinations);
	free(continuous);
	return whole;
}
