/* flamegraph.c - one SVG file that needs nothing else.
 *
 * The frames that are wide enough to see are drawn as plain shapes, for viewers that run no
 * script.  All frames are there as data, from which flamegraph.js draws the current zoom.
 * Only the script folds trunks, since without it they could not be opened. */
#include "formats/write/format.h"

#include <math.h>
#include <sys/param.h>

#include "base/hash.h"
#include "base/table.h"
#include "formats/view/noise.h"
#include "formats/write/flame_colours.h"
#include "formats/write/json.h"

/* In pixels. */
#define WIDTH 1200
#define MARGIN 12
#define TOP 84
#define ROW 18
#define CHARACTER 7.25
#define NARROWEST 0.5

static const char script[] =
#include "formats/write/flamegraph.js.inc"
	;

static const char style_sheet[] =
	"svg { background: #fff }\n"
	"text { font: 12px 'DejaVu Sans Mono', Menlo, Consolas, monospace; fill: #1c1e21 }\n"
	"#header text { font: 13px system-ui, sans-serif; fill: #555b63 }\n"
	"#header #title { font-size: 18px; font-weight: 600; fill: #1c1e21 }\n"
	"#header #reset { fill: #0b57d0; cursor: pointer }\n"
	"#frames g { cursor: pointer }\n"
	"#frames g:hover rect { stroke: #1c1e21 }\n"
	"#frames .caller { opacity: .55 }\n"
	"#frames .own text { font-weight: bold }\n"
	"#frames .noise text { font-style: italic; fill: #6b7078 }\n"
	"#frames .trunk rect { fill: #454b54 }\n"
	"#frames .trunk text { fill: #fff }\n"
	"#frames .cursor rect { stroke: #0b57d0; stroke-width: 2 }\n"
	"#frames .match rect { fill: #f06ee6 }\n"
	"#tooltip { pointer-events: none }\n"
	"#tooltip rect { fill: #1c1e21; opacity: .94 }\n"
	"#tooltip text { fill: #fff }\n"
	"#controls { display: flex; gap: 14px; height: 100%; justify-content: end;\n"
	"  font: 13px system-ui, sans-serif; color: #1c1e21; white-space: nowrap }\n"
	"#controls label { display: flex; align-items: center; cursor: pointer }\n"
	"#search { width: 220px; box-sizing: border-box; padding: 0 8px;\n"
	"  font: 13px system-ui, sans-serif; border: 1px solid #b8bdc4; border-radius: 4px }\n";

/* How a node looks.  Many nodes share one. */
struct look {
	const char *name, *file, *kind, *package;
	int64_t line;
	uint32_t colour;
	uint16_t compiled_percent, own;
};

struct graph {
	FILE *out;
	const struct view *view;
	struct calltree tree;
	struct table looks;
	uint32_t *look_ids;    /* by node */
	double largest_change; /* of any node */
	uint32_t rows;         /* that hold a visible frame */
	struct flame_colours colours;
	struct noise noise;
};

static int write_xml_bytes(const char *bytes, size_t size, void *out)
{
	for (size_t i = 0; i < size; i++) {
		if (bytes[i] == '<' || bytes[i] == '>' || bytes[i] == '&')
			fputs(bytes[i] == '<' ? "&lt;" : bytes[i] == '>' ? "&gt;" : "&amp;", out);
		else
			putc_unlocked(bytes[i], out);
	}
	return 0;
}

static void write_xml(FILE *out, const char *text)
{
	write_xml_bytes(text, strlen(text), out);
}

static double share_of(const struct graph *graph, const struct calltree_node *node)
{
	return view_percent(node->total.value, profile_info(graph->view->profile)->total);
}

static double change_of(const struct graph *graph, const struct calltree_node *node)
{
	return noise_change(&graph->noise, node->base.value, node->total.value);
}

static double width_of(const struct graph *graph, const struct calltree_node *node)
{
	return (node->parent ? share_of(graph, node) / 100 : 1) * (WIDTH - 2 * MARGIN);
}

static uint32_t colour_of(const struct graph *graph, uint32_t id)
{
	enum {
		SHADE_BITS = 3,
		SHADE_STEPS = 32,
	};
	const struct calltree_node *node = calltree_node(&graph->tree, id);

	if (graph->view->base) {
		double change = change_of(graph, node);
		double strength =
			graph->largest_change > 0 ? fabs(change) / graph->largest_change : 0;

		return flame_colour(change > 0 ? FLAME_GREW : FLAME_SHRANK,
				    round(fmin(strength, 1) * SHADE_STEPS) / SHADE_STEPS);
	}

	/* Neighbours of one kind differ a little, and a function always has the same shade. */
	uint64_t shade = hash_bytes(0, node->name, strlen(node->name)) >> (64 - SHADE_BITS);
	return flame_colour(graph->colours.styles[id], 1 - (double)shade / SHADE_STEPS);
}

static uint32_t add_look(struct graph *graph, uint32_t id)
{
	const struct calltree_node *node = calltree_node(&graph->tree, id);
	const struct profile *profile = graph->view->profile;
	struct look look = {
		.name = node->name,
		.file = "",
		.kind = node->is_frame ? view_kind_name(node->kind) : "",
		.package = "",
		.colour = colour_of(graph, id),
		.compiled_percent =
			(uint16_t)lround(view_percent(node->compiled, node->total.value)),
	};

	if (node->location) {
		const struct profile_location *location = profile_location(profile, node->location);
		const struct profile_function *function =
			profile_function(profile, location->function);

		look.file = function->file;
		look.line = location->line;
		look.package = function->package;
		look.own = function->own;
		if (!*look.file && function->kind == PROFILE_NATIVE && location->mapping)
			look.file = profile_mapping(profile, location->mapping)->path;
	}
	return table_intern(&graph->looks, &look);
}

static void measure_changes(struct graph *graph)
{
	const struct view *view = graph->view;

	noise_init(&graph->noise, view->base, view->profile, view->slice.absolute,
		   graph->tree.nodes.count);
	for (uint32_t id = 1; id <= graph->tree.nodes.count; id++) {
		const struct calltree_node *node = calltree_node(&graph->tree, id);

		if (node->total.value)
			graph->largest_change =
				fmax(graph->largest_change, fabs(change_of(graph, node)));
	}
}

static void choose_looks(struct graph *graph)
{
	if (graph->view->base)
		measure_changes(graph);
	flame_colours_init(&graph->colours, &graph->tree, graph->view);
	for (uint32_t id = CALLTREE_ROOT; id <= graph->tree.nodes.count; id++) {
		const struct calltree_node *node = calltree_node(&graph->tree, id);

		graph->look_ids[id] = add_look(graph, id);
		if (width_of(graph, node) >= NARROWEST)
			graph->rows = MAX(graph->rows, node->depth + 1);
	}
}

static void write_header(const struct graph *graph)
{
	AUTO(free) char *totals = view_totals(graph->view->profile);
	FILE *out = graph->out;
	int x = MARGIN;

	fprintf(out, "<g id='header'>\n<text id='title' x='%d' y='27'>", MARGIN);
	write_xml(out, view_program(graph->view));
	fprintf(out, "</text>\n<text x='%d' y='48'>", MARGIN);
	write_xml(out, totals);
	if (graph->view->base) {
		AUTO(free) char *base_totals = view_totals(graph->view->base);

		fputs("; the base has ", out);
		write_xml(out, base_totals);
	}
	fputs("</text>\n", out);
	for (enum flame_style style = 0; style < FLAME_STYLES; style++) {
		const char *legend = graph->colours.legends[style];

		if (!legend)
			continue;
		fprintf(out,
			"<rect x='%d' y='61' width='12' height='12' rx='2' fill='#%06x'/>"
			"<text class='legend' x='%d' y='72'>",
			x, flame_colour(style, 1), x + 17);
		write_xml(out, legend);
		fputs("</text>\n", out);
		x += 36 + 7 * (int)strnlen(legend, WIDTH);
	}
	if (graph->view->base)
		fprintf(out, "<text x='%d' y='72' font-style='italic'>%s</text>\n", x,
			"A name in grey italics has changed within sampling noise.");
	fputs("</g>\n", out);
}

static void write_frame(const struct graph *graph, uint32_t id, double x)
{
	const struct calltree_node *node = calltree_node(&graph->tree, id);
	const struct look *look = table_at(&graph->looks, graph->look_ids[id]);
	double width = width_of(graph, node);
	size_t room = (size_t)(fmax(width - 8, 0) / CHARACTER);
	uint32_t y = TOP + node->depth * ROW;
	FILE *out = graph->out;

	if (graph->view->base && node->parent &&
	    !noise_is_exceeded(&graph->noise, node->base.value, node->total.value))
		fputs("<g class='noise'><title>", out);
	else
		fputs(look->own ? "<g class='own'><title>" : "<g><title>", out);
	write_xml(out, node->name);
	fprintf(out,
		" (%s, %.2f%%)</title>"
		"<rect x='%.1f' y='%u' width='%.1f' height='%d' rx='2' fill='#%06x'/>",
		view_amount(graph->view->profile, node->total.value).text, share_of(graph, node), x,
		y, width > 2 ? width - 1 : width, ROW - 1, look->colour);
	if (room >= 3) {
		AUTO(free) char *label = view_fit(node->name, room);

		fprintf(out, "<text x='%.1f' y='%u'>", x + 4, y + ROW - 5);
		write_xml(out, label);
		fputs("</text>", out);
	}
	fputs("</g>\n", out);
}

static void write_frames(const struct graph *graph)
{
	AUTO(free) double *next_x = xcalloc(graph->rows + 1, sizeof *next_x);

	fputs("<g id='frames'>\n", graph->out);
	next_x[0] = MARGIN;
	for (uint32_t id = CALLTREE_ROOT; id;) {
		const struct calltree_node *node = calltree_node(&graph->tree, id);
		double x = next_x[node->depth], width = width_of(graph, node);

		next_x[node->depth] += width;
		if (width >= NARROWEST) {
			write_frame(graph, id, x);
			next_x[node->depth + 1] = x;
		}
		id = calltree_next(&graph->tree, id, width >= NARROWEST);
	}
	fputs("</g>\n", graph->out);
}

static void write_json(FILE *out, json_t *value)
{
	json_emit(value, write_xml_bytes, out);
}

/* There are millions of these, and printf would take a third of all the time. */
static void write_number(FILE *out, uint64_t number)
{
	char digits[sizeof "18446744073709551615"];
	size_t count = 0;

	do {
		digits[count++] = (char)('0' + number % 10);
		number /= 10;
	} while (number);
	while (count)
		putc_unlocked(digits[--count], out);
}

/* Four numbers for each node, callers first: its look, depth, own value, and own count or, in a
 * comparison, own value in the base.  Most of the last two are 0, which keeps the file small. */
static void write_nodes(const struct graph *graph)
{
	for (uint32_t id = CALLTREE_ROOT; id; id = calltree_next(&graph->tree, id, true)) {
		struct calltree_weight own, own_base;

		calltree_own(&graph->tree, id, &own, &own_base);

		int64_t numbers[] = { graph->look_ids[id] - 1,
				      calltree_node(&graph->tree, id)->depth, own.value,
				      graph->view->base ? own_base.value : own.count };
		for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
			if (i || id != CALLTREE_ROOT)
				putc_unlocked(',', graph->out);
			write_number(graph->out, (uint64_t)numbers[i]);
		}
	}
}

/* What the script needs to colour and test the changes.  NULL without a base. */
static json_t *describe_comparison(const struct graph *graph)
{
	const struct noise *noise = &graph->noise;

	if (!graph->view->base)
		return NULL;
	return json_pack("{ss sb sf sf sf sf sf si si si}", "unit",
			 profile_info(graph->view->base)->unit, "absolute", noise->absolute,
			 "samples", noise->main.samples, "baseSamples", noise->base.samples,
			 "leastSurprise", noise->least_surprise, "leastOfValue",
			 noise->least_of_value, "leastOfWhole", noise->least_of_whole, "grew",
			 flame_colour(FLAME_GREW, 1), "shrank", flame_colour(FLAME_SHRANK, 1),
			 "same", flame_colour(FLAME_SAME, 1));
}

static void write_data(const struct graph *graph)
{
	const struct view *view = graph->view;
	FILE *out = graph->out;

	fputs("<metadata id='data'>{\"settings\":", out);
	write_json(out,
		   json_pack("{si si si sf sf ss sb si so*}", "margin", MARGIN, "top", TOP, "row",
			     ROW, "character", CHARACTER, "narrowest", NARROWEST, "unit",
			     profile_info(view->profile)->unit, "inverted", view->slice.inverted,
			     "labelRoots", view->slice.by == SLICE_BY_LABEL ? 1 : 0, "comparison",
			     describe_comparison(graph)));
	fputs(",\n\"looks\":[", out);
	for (uint32_t id = 1; id <= graph->looks.count; id++) {
		const struct look *look = table_at(&graph->looks, id);

		fputs(id > 1 ? ",\n" : "", out);
		write_json(out, json_pack("[sssIiisi]", look->name, look->kind, look->file,
					  (json_int_t)look->line, look->colour,
					  look->compiled_percent, look->package, look->own));
	}
	fputs("],\n\"nodes\":[", out);
	write_nodes(graph);
	fputs("]}</metadata>\n", out);
}

void flamegraph_write(FILE *out, const struct view *view)
{
	struct graph graph = { .out = out, .view = view, .looks = TABLE_OF_KEYS(struct look) };

	calltree_init(&graph.tree, view);
	graph.look_ids = xcalloc(graph.tree.nodes.count + 1, sizeof *graph.look_ids);
	choose_looks(&graph);

	uint32_t height = TOP + graph.rows * ROW + MARGIN;
	fprintf(out,
		"<?xml version='1.0' encoding='UTF-8'?>\n"
		"<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%u' viewBox='0 0 %d "
		"%u'>\n"
		"<style>\n%s</style>\n<rect width='100%%' height='100%%' fill='#fff'/>\n",
		WIDTH, height, WIDTH, height, style_sheet);
	write_header(&graph);
	write_frames(&graph);
	write_data(&graph);
	fprintf(out, "<script><![CDATA[\n%s]]></script>\n</svg>\n", script);

	flame_colours_guard(&graph.colours);
	calltree_guard(&graph.tree);
	table_deinit(&graph.looks);
	free(graph.look_ids);
}
