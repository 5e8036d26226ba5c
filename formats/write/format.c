#include "formats/write/format.h"

#include <string.h>

#include "base/text.h"

const struct format formats[] = {
	{
		.names = { "pprof" },
		.suffixes = { ".pb.gz", ".pprof" },
		.viewer = "lspy report",
		.binary = true,
		.write = pprof_write,
	},
	{
		.names = { "flamegraph", "svg" },
		.suffixes = { ".svg" },
		.viewer = "xdg-open",
		.compares = true,
		.purpose = SLICE_FOR_BROWSER,
		.write = flamegraph_write,
	},
	{
		.names = { "html" },
		.suffixes = { ".html", ".htm" },
		.viewer = "xdg-open",
		.compares = true,
		.purpose = SLICE_FOR_BROWSER,
		.write = page_write,
	},
	{
		.names = { "folded", "raw", "collapsed" },
		.suffixes = { ".folded", ".collapsed", ".txt" },
		.viewer = "lspy report",
		.compares = true,
		.write = folded_write,
	},
	{
		.names = { "speedscope" },
		.suffixes = { ".speedscope.json", ".json" },
		.viewer = "npx speedscope",
		.write = speedscope_write,
	},
	{
		.names = { "summary" },
		.suffixes = { ".summary.txt", ".summary" },
		.viewer = "less",
		.compares = true,
		.purpose = SLICE_FOR_TABLE,
		.write = summary_write,
	},
	{
		.names = { "firefox" },
		.suffixes = { ".firefox.json", ".firefox.json.gz" },
		.viewer = "profiler.firefox.com, by loading",
		.needs_timeline = true,
		.gzips = true,
		.purpose = SLICE_FOR_GRAPH,
		.write = firefox_write,
	},
	{ .names = { NULL } },
};

const struct format *format_named(const char *name)
{
	for (const struct format *format = formats; format->names[0]; format++)
		for (const char *const *known = format->names; *known; known++)
			if (!strcasecmp(*known, name))
				return format;
	return NULL;
}

static const char *match_suffix(const char *path, const struct format **matched)
{
	const char *end = path + strlen(path), *longest = end;

	for (const struct format *format = formats; format->names[0]; format++) {
		for (const char *const *suffix = format->suffixes; *suffix; suffix++) {
			size_t length = strlen(*suffix);

			if (length <= (size_t)(end - path) && end - length < longest &&
			    !strcasecmp(end - length, *suffix)) {
				longest = end - length;
				*matched = format;
			}
		}
	}
	return longest;
}

const struct format *format_of_path(const char *path)
{
	const struct format *format = NULL;

	match_suffix(path, &format);
	return format;
}

const char *format_suffix_in(const char *path)
{
	const struct format *format = NULL;
	const char *suffix = match_suffix(path, &format);
	const char *dot = strrchr(path_base(path), '.');

	return !format && dot ? dot : suffix;
}
