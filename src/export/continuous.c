#include "src/export/continuous.h"

#include <ctype.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "src/cli/say.h"
#include "src/export/push.h"
#include "src/export/worker.h"

#define DEFAULT_PUSH_PERIOD_NS (10 * NS_PER_SECOND)
#define SHORTEST_PERIOD_NS (50 * NS_PER_MS)
#define BACKLOG_PROFILES 16
#define BACKLOG_BYTES (64 << 20)
#define MAX_LABELS 20 /* Pyroscope takes 30 on a series, and lspy has some of its own */

struct continuous {
	const struct continuous_options *options;
	const struct outputs *outputs;
	char *stem;
	struct worker *worker;
	struct push *push;
	size_t submitted;
	atomic_size_t lost;

	/* The worker's own. */
	time_t last_second;
	VEC(char *) stamps; /* of the periods whose files are kept, oldest first */
};

static bool is_label_key(const char *key, size_t length)
{
	for (size_t i = 0; i < length; i++)
		if (!isalnum((unsigned char)key[i]) && key[i] != '_' && key[i] != '.')
			return false;
	return length && !isdigit((unsigned char)*key);
}

bool continuous_add_label(struct continuous_options *options, const char *text, struct err *err)
{
	static const char *const own[] = { "pid",      "tid",  "thread_name", "runtime",
					   "vm_state", "wait", "inlining",    "process_title" };
	size_t length = strcspn(text, "=");
	AUTO(free) char *key = xasprintf("%.*s", (int)length, text);
	bool taken = false;

	if (!is_label_key(text, length) || !text[length] || !text[length + 1]) {
		err_set_kind(err, ERR_USAGE, "--label needs KEY=VALUE, not '%s'", text);
		return err_hint(
			err, "a key is made of letters, digits, _ and ., as in --label env=prod");
	}
	for (size_t i = 0; i < ARRAY_SIZE(own); i++)
		taken |= !strcmp(key, own[i]);
	for (size_t i = 0; i < options->labels.count; i++)
		taken |= !strcmp(key, options->labels.items[i].key);
	if (taken)
		return err_set_kind(err, ERR_USAGE, "the label %s is already in use", key);
	if (options->labels.count == MAX_LABELS)
		return err_set_kind(err, ERR_USAGE, "at most %d labels can be given", MAX_LABELS);
	text += length + 1;
	*VEC_PUSH(options->labels) =
		(struct profile_label){ TAKE(key), text_escape(text, strlen(text)) };
	return true;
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

/* `path` with the stamp before its suffix; or, if it is a folder, the default name in it. */
static char *period_path(const struct outputs *outputs, const char *path, const char *stem,
			 const char *stamp)
{
	const char *suffix = format_suffix_in(path);
	struct stat status;

	if (!*stamp)
		return xstrdup(path);
	if (stat(path, &status) || !S_ISDIR(status.st_mode))
		return xasprintf("%.*s-%s%s", (int)(suffix - path), path, stamp, suffix);
	return xasprintf("%s%s%s-%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/", stem, stamp,
			 outputs_format(outputs, NULL)->suffixes[0]);
}

/* The outputs of one period.  They own their paths. */
static struct outputs period_outputs(const struct outputs *outputs, const char *stem,
				     const char *stamp)
{
	struct outputs period = {
		.format = outputs->format,
		.thread_roots = outputs->thread_roots,
		.slice = outputs->slice,
		/* Rescuing each period from a full disk would fill the next one. */
		.no_rescue = *stamp,
		.no_viewer_hint = *stamp,
	};

	for (size_t i = 0; i < outputs->paths.count; i++)
		*VEC_PUSH(period.paths) =
			period_path(outputs, outputs->paths.items[i], stem, stamp);
	if (!outputs->paths.count)
		*VEC_PUSH(period.paths) = period_path(outputs, ".", stem, stamp);
	return period;
}

static void period_guard(struct outputs *period)
{
	for (size_t i = 0; i < period->paths.count; i++)
		free((char *)period->paths.items[i]);
	outputs_deinit(period);
}

static bool check_files(const struct outputs *outputs, struct err *err)
{
	AUTO(period) struct outputs period = period_outputs(outputs, "lspy", "YYYYMMDD-HHMMSS");

	for (size_t i = 0; i < outputs->paths.count; i++) {
		const char *path = outputs->paths.items[i];
		struct stat status;

		if (!*path || !strcmp(path, "-") ||
		    (!stat(path, &status) && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)))
			return err_set_kind(err, ERR_USAGE,
					    "--every writes a file per period, so -o must name a "
					    "file or a folder");
	}
	return outputs_check(&period, err);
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
	int64_t start = profile_info(profile)->start_unix_ns;
	time_t second = start / NS_PER_SECOND;
	bool precise =
		continuous->options->every_ns < NS_PER_SECOND || second == continuous->last_second;
	struct tm calendar;
	char text[32];

	if (!continuous->options->every_ns)
		return xstrdup("");
	continuous->last_second = second;
	strftime(text, sizeof text, "%Y%m%d-%H%M%S", gmtime_r(&second, &calendar));
	return precise ? xasprintf("%s_%03d", text, (int)(start % NS_PER_SECOND / NS_PER_MS))
		       : xstrdup(text);
}

static void remove_oldest(struct continuous *continuous)
{
	char **stamps = continuous->stamps.items;
	AUTO(free) char *oldest = stamps[0];
	AUTO(period)
	struct outputs period = period_outputs(continuous->outputs, continuous->stem, oldest);

	for (size_t i = 0; i < period.paths.count; i++)
		unlink(period.paths.items[i]);
	memmove(stamps, stamps + 1, --continuous->stamps.count * sizeof *stamps);
}

static void write_files(struct continuous *continuous, const struct profile *profile)
{
	AUTO(free) char *stamp = make_stamp(continuous, profile);
	AUTO(period)
	struct outputs period = period_outputs(continuous->outputs, continuous->stem, stamp);
	struct err err;

	if (!outputs_save(&period, profile, NULL, &err)) {
		say_error(&err);
		continuous->lost++;
	}
	if (!continuous->options->keep)
		return;
	*VEC_PUSH(continuous->stamps) = TAKE(stamp);
	if (continuous->stamps.count > (size_t)continuous->options->keep)
		remove_oldest(continuous);
}

static void save(void *context, void *profile)
{
	struct continuous *continuous = context;

	continuous_label(continuous->options, profile);
	if (writes_files(continuous->options, continuous->outputs))
		write_files(continuous, profile);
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
	continuous->stem = xstrdup(stem);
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
	for (size_t i = 0; i < continuous->stamps.count; i++)
		free(continuous->stamps.items[i]);
	free(continuous->stamps.items);
	free(continuous->stem);
	free(continuous);
	return whole;
}
