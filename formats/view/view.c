#include "formats/view/view.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>
#include <unistr.h>

#include "base/clock.h"
#include "base/label_rules.h"
#include "base/text.h"

const char *view_program(const struct view *view)
{
	const char *name = "";

	if (profile_program(view->profile))
		name = profile_program(view->profile);
	else if (profile_mapping_count(view->profile))
		name = path_base(profile_mapping(view->profile, 1)->path);
	return *name ? name : "profile";
}

const char *view_kind_name(enum profile_kind kind)
{
	static const char *const names[] = {
		[PROFILE_NATIVE] = "native",
		[PROFILE_LUA] = "lua",
		[PROFILE_RUBY] = "ruby",
		[PROFILE_MARKER] = "marker",
	};

	return names[kind];
}

static struct amount scaled(int64_t value, double step, const char *const units[4])
{
	struct amount amount;
	double number = (double)value;
	size_t unit = 0;

	for (; round(number) >= step && unit < 3; unit++)
		number /= step;
	int decimals = !unit || number >= 100 ? 0 : number >= 10 ? 1 : 2;
	snprintf(amount.text, sizeof amount.text, "%.*f %s", decimals, number, units[unit]);
	return amount;
}

struct amount view_time(int64_t nanoseconds)
{
	if (!nanoseconds)
		return (struct amount){ "0" };
	return scaled(nanoseconds, 1000, (const char *const[]){ "ns", "us", "ms", "s" });
}

struct amount view_bytes(int64_t bytes)
{
	return scaled(bytes, 1024, (const char *const[]){ "B", "KiB", "MiB", "GiB" });
}

struct amount view_amount(const struct profile *profile, int64_t value)
{
	const char *unit = profile_info(profile)->unit;

	if (!strcmp(unit, "nanoseconds"))
		return view_time(value);
	if (!strcmp(unit, "bytes"))
		return view_bytes(value);
	return view_number(profile, value);
}

struct amount view_number(const struct profile *profile, int64_t value)
{
	int64_t scale = profile_count_scale(profile);
	struct amount amount;

	if (value % scale == 0) {
		snprintf(amount.text, sizeof amount.text, "%" PRId64, value / scale);
		return amount;
	}

	int length = snprintf(amount.text, sizeof amount.text, "%" PRId64 ".%06" PRId64,
			      value / scale, value % scale);
	while (amount.text[length - 1] == '0')
		length--;
	amount.text[length] = '\0';
	return amount;
}

const char *view_unit(const struct profile *profile)
{
	return profile_count_scale(profile) > 1 ? "count" : profile_info(profile)->unit;
}

#define ELLIPSIS "\xe2\x80\xa6"

/* The number of characters. */
static size_t width_of(const char *text)
{
	return u8_mbsnlen((const uint8_t *)text, strlen(text));
}

static const char *skip_characters(const char *text, size_t count)
{
	for (; count && *text; count--)
		text += u8_strmblen((const uint8_t *)text);
	return text;
}

static char *keep_end(const char *text, size_t room)
{
	return xasprintf(ELLIPSIS "%s", skip_characters(text, width_of(text) - (room - 1)));
}

/* Without room for all of "Shop::Cart#total", "Cart#total" says the most. */
static char *fit_name(const char *name, size_t room)
{
	if (width_of(name) <= room)
		return xstrdup(name);
	if (strstr(name, "::"))
		return keep_end(name, room);
	return xasprintf("%.*s" ELLIPSIS, (int)(skip_characters(name, room - 1) - name), name);
}

/* Where the path begins in "name  path:line", in "name (path:line)", in "name (path)" or in a path;
 * or NULL. */
static const char *find_path(const char *label)
{
	const char *gap = strstr(label, "  "), *bracket = NULL;

	if (gap)
		return gap + strlen("  ");
	for (const char *next = strstr(label, " ("); next; next = strstr(next + 1, " ("))
		bracket = next;
	if (bracket && label[strlen(label) - 1] == ')' && strpbrk(bracket, ":./"))
		return bracket + strlen(" (");
	return strchr(label, '/') && !strpbrk(label, " #") ? label : NULL;
}

char *view_fit(const char *label, size_t room)
{
	enum {
		SEPARATOR_LENGTH = 2,
		NAME_ROOM_MIN = 12,
	};

	if (width_of(label) <= room || !room)
		return xstrdup(room ? label : "");

	const char *path = find_path(label);
	if (!path)
		return fit_name(label, room);
	if (path == label)
		return keep_end(label, room);

	const char *file = path_base(path);
	AUTO(free) char *name = xasprintf("%.*s", (int)(path - label - SEPARATOR_LENGTH), label);
	size_t name_width = width_of(name), file_width = SEPARATOR_LENGTH + width_of(file);
	if (name_width + file_width < room) {
		AUTO(free) char *end = keep_end(path, room - name_width - SEPARATOR_LENGTH);

		return xasprintf("%.*s%s", (int)(path - label), label, end);
	}
	if (file_width + MIN(name_width, NAME_ROOM_MIN) > room)
		return fit_name(name, room);

	AUTO(free) char *fitted = fit_name(name, room - file_width);
	return xasprintf("%s%.2s%s", fitted, path - SEPARATOR_LENGTH, file);
}

int64_t view_task_tick_ns(const struct profile *profile)
{
	AUTO(profile_cursor) struct profile_cursor cursor = { 0 };
	int64_t ticks = 0, ns = 0;
	bool has_task = false;

	while (profile_is_wall_time(profile) && profile_next(profile, &cursor)) {
		bool is_task = profile_sample_get(&cursor.sample, LABEL_TASK);

		has_task |= is_task;
		ticks += is_task ? 0 : cursor.sample.count;
		ns += is_task ? 0 : cursor.sample.amount;
	}
	if (!has_task)
		return 0;
	return MAX(ticks > 0 ? ns / ticks : profile_info(profile)->period, 1);
}

char *view_totals(const struct profile *profile)
{
	const struct profile_info *info = profile_info(profile);
	struct amount total = view_amount(profile, info->total);
	bool cpu = !strcmp(info->type, "cpu");

	if (profile_is_heap(profile) && info->value_count > 1)
		return xasprintf("%s in %" PRId64 " objects", total.text, info->count);
	if (!cpu && strcmp(info->type, "wall") != 0)
		return xasprintf("%s %s", total.text, info->type);
	return xasprintf("%s of %s time in %" PRId64 " sample%s%s%s", total.text,
			 cpu ? "CPU" : "wall", info->count, info->count == 1 ? "" : "s",
			 info->duration_ns ? " over " : "",
			 info->duration_ns ? view_time(info->duration_ns).text : "");
}
