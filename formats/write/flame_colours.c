#include "formats/write/flame_colours.h"

#include <math.h>
#include <string.h>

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

static const struct profile_function *function_of(const struct profile *profile,
						  const struct calltree_node *node)
{
	if (!node->location)
		return NULL;
	return profile_function(profile, profile_location(profile, node->location)->function);
}

static bool is_library(const struct profile_function *function)
{
	return function && profile_is_script(function->kind) && *function->package &&
	       !function->own;
}

static int largest_first(const void *a, const void *b)
{
	const struct package *left = a, *right = b;

	if (left->area != right->area)
		return left->area > right->area ? -1 : 1;
	return strcmp(left->name, right->name);
}

static void choose_packages(struct flame_colours *colours, const struct calltree *tree,
			    const struct profile *profile)
{
	AUTO(table_deinit) struct table packages = TABLE_OF(struct package, area);

	for (uint32_t id = 1; id <= tree->nodes.count; id++) {
		const struct calltree_node *node = calltree_node(tree, id);
		const struct profile_function *function = function_of(profile, node);

		if (!is_library(function))
			continue;

		struct package key = { .name = function->package };
		struct package *package = table_get_or_add(&packages, &key);
		package->area += (double)node->total.value;
	}
	if (!packages.count)
		return;
	qsort(packages.records, packages.count, packages.record_size, largest_first);
	for (uint32_t i = 0; i < packages.count && FLAME_FIRST_PACKAGE + i < FLAME_OTHER_PACKAGES;
	     i++)
		colours->legends[FLAME_FIRST_PACKAGE + i] =
			((const struct package *)table_at(&packages, i + 1))->name;
}

static enum flame_style style_of(const struct flame_colours *colours,
				 const struct calltree_node *node,
				 const struct profile_function *function, enum flame_style caller)
{
	if (!function)
		return FLAME_MARKER;
	if (function->kind == PROFILE_NATIVE)
		return caller == FLAME_COLLECTOR ? FLAME_COLLECTOR : FLAME_NATIVE;
	if (!strcmp(node->name, MARKER_GC))
		return FLAME_COLLECTOR;
	if (function->kind == PROFILE_MARKER)
		return !strcmp(node->name, MARKER_GVL_WAIT) ? FLAME_WAITING : FLAME_MARKER;
	if (is_library(function)) {
		enum flame_style style = FLAME_FIRST_PACKAGE;

		while (style < FLAME_OTHER_PACKAGES && colours->legends[style] != function->package)
			style++;
		return style;
	}
	/* A builtin that a library calls must not look like the application's. */
	if (!function->own && caller >= FLAME_FIRST_PACKAGE)
		return caller;
	if (node->compiled > node->total.value / 2)
		return FLAME_COMPILED;
	return function->kind == PROFILE_LUA ? FLAME_LUA : FLAME_RUBY;
}

void flame_colours_init(struct flame_colours *colours, const struct calltree *tree,
			const struct view *view)
{
	*colours = (struct flame_colours){ .styles = xcalloc(tree->nodes.count + 1, 1) };
	if (view->base) {
		for (enum flame_style style = FLAME_GREW; style <= FLAME_SAME; style++)
			colours->legends[style] = palette[style].legend;
		return;
	}
	choose_packages(colours, tree, view->profile);

	/* A caller has a lower id than its callees. */
	for (uint32_t id = CALLTREE_ROOT; id <= tree->nodes.count; id++) {
		const struct calltree_node *node = calltree_node(tree, id);
		enum flame_style caller =
			view->slice.inverted ? FLAME_MARKER : colours->styles[node->parent];
		enum flame_style style =
			style_of(colours, node, function_of(view->profile, node), caller);

		colours->styles[id] = (uint8_t)style;
		if (palette[style].legend)
			colours->legends[style] = palette[style].legend;
	}
}

void flame_colours_guard(struct flame_colours *colours)
{
	free(colours->styles);
}
