#include "formats/write/flame_colours.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/label_rules.h"
#include "base/table.h"

static const struct {
	const char *legend;
	int red, green, blue;
} palette[FLAME_STYLES] = {
	[FLAME_LUA] = { "Lua", 96, 165, 250 },
	[FLAME_RUBY] = { "Ruby", 250, 116, 116 },
	[FLAME_COMPILED] = { "JIT-compiled", 84, 204, 124 },
	[FLAME_NATIVE] = { "native", 240, 208, 132 },
	[FLAME_COLLECTOR] = { "garbage collector", 186, 150, 240 },
	[FLAME_WAITING] = { "GVL wait", 150, 162, 178 },
	[FLAME_MARKER] = { NULL, 214, 218, 223 },
	[FLAME_FIRST_PACKAGE] = { NULL, 190, 218, 238 },
	{ NULL, 198, 230, 198 },
	{ NULL, 226, 208, 236 },
	{ NULL, 248, 222, 200 },
	{ NULL, 184, 228, 224 },
	{ NULL, 228, 232, 184 },
	[FLAME_OTHER_PACKAGES] = { "other libraries", 224, 218, 212 },
	[FLAME_GREW] = { "more than in the base", 244, 112, 100 },
	[FLAME_SHRANK] = { "less", 100, 156, 244 },
	[FLAME_SAME] = { "the same", 232, 234, 237 },
};

/* The size of a library is the area that its frames cover. */
struct package {
	const char *name;
	double area;
};

uint32_t flame_colour(enum flame_style style, double strength)
{
	double rest = 1 - strength;
	long red = lround(palette[style].red * strength + palette[FLAME_SAME].red * rest);
	long green = lround(palette[style].green * strength + palette[FLAME_SAME].green * rest);
	long blue = lround(palette[style].blue * strength + palette[FLAME_SAME].blue * rest);

	return (uint32_t)(red << 16 | green << 8 | blue);
}

uint32_t flame_colour_of_name(enum flame_style style, const char *name)
{
	enum {
		SHADE_BITS = 3,
		SHADE_STEPS = 32,
	};
	uint64_t shade = hash_bytes(0, name, strlen(name)) >> (64 - SHADE_BITS);

	return flame_colour(style, 1 - (double)shade / SHADE_STEPS);
}

static bool is_library(const struct profile_function *function)
{
	return profile_is_script(function->kind) && *function->package && !function->own;
}

static int largest_first(const void *a, const void *b)
{
	const struct package *left = a, *right = b;

	if (left->area != right->area)
		return left->area > right->area ? -1 : 1;
	return strcmp(left->name, right->name);
}

static void choose_packages(struct flame_colours *colours, const struct profile *profile)
{
	AUTO(table_deinit) struct table packages = TABLE_OF(struct package, area);
	AUTO(free) double *areas = xcalloc(profile_location_count(profile) + 1, sizeof *areas);
	AUTO(profile_cursor) struct profile_cursor cursor = { 0 };

	while (profile_next(profile, &cursor))
		for (size_t i = 0; i < cursor.sample.depth; i++)
			areas[cursor.sample.locations[i]] += (double)cursor.sample.amount;
	for (uint32_t id = 1; id <= profile_location_count(profile); id++) {
		const struct profile_function *function = profile_function_at(profile, id);

		if (!is_library(function))
			continue;

		struct package key = { .name = function->package };
		struct package *package = table_get_or_add(&packages, &key);
		package->area += areas[id];
	}
	table_sort(&packages, largest_first);
	for (uint32_t i = 0; i < packages.count && FLAME_FIRST_PACKAGE + i < FLAME_OTHER_PACKAGES;
	     i++)
		colours->legends[FLAME_FIRST_PACKAGE + i] =
			((const struct package *)table_at(&packages, i + 1))->name;
}

void flame_colours_init(struct flame_colours *colours, const struct profile *profile, bool compares)
{
	*colours = (struct flame_colours){ .compares = compares };
	for (enum flame_style style = FLAME_GREW; compares && style <= FLAME_SAME; style++)
		colours->legends[style] = palette[style].legend;
	if (!compares)
		choose_packages(colours, profile);
}

static enum flame_style style_of_package(const struct flame_colours *colours, const char *package)
{
	for (enum flame_style style = FLAME_FIRST_PACKAGE; style < FLAME_OTHER_PACKAGES; style++)
		if (colours->legends[style] && !strcmp(colours->legends[style], package))
			return style;
	return FLAME_OTHER_PACKAGES;
}

static enum flame_style choose_style(const struct flame_colours *colours,
				     const struct profile_function *function, bool compiled,
				     enum flame_style caller)
{
	if (function->kind == PROFILE_NATIVE)
		return caller == FLAME_COLLECTOR ? FLAME_COLLECTOR : FLAME_NATIVE;
	if (!strcmp(function->name, MARKER_GC))
		return FLAME_COLLECTOR;
	if (function->kind == PROFILE_MARKER)
		return !strcmp(function->name, MARKER_GVL_WAIT) ? FLAME_WAITING : FLAME_MARKER;
	if (is_library(function))
		return style_of_package(colours, function->package);
	/* A builtin that a library calls must not look like the application's. */
	if (!function->own && caller >= FLAME_FIRST_PACKAGE)
		return caller;
	if (compiled)
		return FLAME_COMPILED;
	return function->kind == PROFILE_LUA ? FLAME_LUA : FLAME_RUBY;
}

enum flame_style flame_style_of(struct flame_colours *colours,
				const struct profile_function *function, bool compiled,
				enum flame_style caller)
{
	if (colours->compares)
		return FLAME_SAME;

	enum flame_style style = choose_style(colours, function, compiled, caller);
	if (palette[style].legend)
		colours->legends[style] = palette[style].legend;
	return style;
}
