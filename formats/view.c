#include "formats/view.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"

const char *view_program(const struct view *view)
{
	const char *name = "";

	if (profile_mapping_count(view->profile))
		name = basename(profile_mapping(view->profile, 1)->path);
	return *name ? name : "profile";
}

char *view_thread_name(const struct profile_sample *sample)
{
	const char *name = profile_sample_label(sample, "thread_name");
	const char *tid = profile_sample_label(sample, "tid");

	if (name && tid)
		return xasprintf("[thread %s: %s]", tid, name);
	return name || tid ? xasprintf("[thread %s]", name ? name : tid) : NULL;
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

	for (; number >= step && unit < 3; unit++)
		number /= step;
	int decimals = !unit || number >= 100 ? 0 : number >= 10 ? 1 : 2;
	snprintf(amount.text, sizeof amount.text, "%.*f %s", decimals, number, units[unit]);
	return amount;
}

static struct amount time_amount(int64_t nanoseconds)
{
	if (!nanoseconds)
		return (struct amount){ "0" };
	return scaled(nanoseconds, 1000, (const char *const[]){ "ns", "us", "ms", "s" });
}

struct amount view_amount(const struct profile *profile, int64_t value)
{
	const char *unit = profile_info(profile)->unit;
	struct amount amount;

	if (!strcmp(unit, "nanoseconds"))
		return time_amount(value);
	if (!strcmp(unit, "bytes"))
		return scaled(value, 1024, (const char *const[]){ "B", "KiB", "MiB", "GiB" });
	snprintf(amount.text, sizeof amount.text, "%" PRId64, value);
	return amount;
}

char *view_totals(const struct profile *profile)
{
	const struct profile_info *info = profile_info(profile);
	struct amount total = view_amount(profile, info->total);
	bool cpu = !strcmp(info->type, "cpu");

	if (!cpu && strcmp(info->type, "wall") != 0)
		return xasprintf("%s %s", total.text, info->type);
	return xasprintf("%s of %s time in %" PRId64 " sample%s%s%s", total.text,
			 cpu ? "CPU" : "wall", info->count, info->count == 1 ? "" : "s",
			 info->duration_ns ? " over " : "",
			 info->duration_ns ? time_amount(info->duration_ns).text : "");
}
