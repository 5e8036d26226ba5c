/* flamegraph.c - one SVG file that needs nothing else.
 *
 * It is a plain picture, for viewers that run no script.  In a browser, web/svg.js puts the flame
 * graph of the page in its place, and draws that from the data that follows the picture. */
#include "formats/write/format.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>
#include <uniwidth.h>

#include "formats/view/noise.h"
#include "formats/write/flame_picture.h"
#include "formats/write/web_assets.h"
#include "formats/write/web_data.h"

/* In pixels. */
enum {
	WIDTH = 1200,
	MARGIN = 12,
	INNER_WIDTH = WIDTH - 2 * MARGIN,
	ROW = 18,
	PADDING = 4,
	BASELINE = 13,
	LINE = 22, /* of the header */
	SWATCH = 12,
	NARROWEST = 1,
};
#define CHARACTER 7.25

/* A change within noise gets this part of its colour. */
#define STRENGTH_OF_NOISE 0.25

static const char picture_style[] =
	"#picture text { font: 12px 'DejaVu Sans Mono', Menlo, Consolas, monospace;\n"
	"  fill: var(--text, #1c1e21) }\n"
	"#paper { fill: var(--paper, #fff) }\n"
	"#picture #title { font: 600 18px system-ui, sans-serif }\n"
	"#picture .own text { font-weight: bold }\n"
	"#picture .noise text { font-style: italic; opacity: .7 }\n"
	"#frames { filter: var(--frame-filter, none) }\n"
	"#picture g rect { fill-opacity: var(--frame-opacity, 1) }\n"
	"#picture .trunk rect { fill-opacity: 1 }\n"
	"#picture .trunk text { fill: #fff }\n";

#define TRUNK_COLOUR 0x454b54

struct graph {
	FILE *out;
	const struct view *view;
	struct web_model model;
	struct flame_picture picture;
	struct noise noise;
	uint32_t top; /* of the first row */
};

static size_t columns_of(const char *text)
{
	return (size_t)u8_strwidth((const uint8_t *)text, "UTF-8");
}

/* A character of Chinese, for one, takes two columns. */
static char *fit_to_columns(const char *label, size_t columns)
{
	for (size_t room = columns;; room--) {
		AUTO(free) char *fitted = view_fit(label, room);

		if (!room || columns_of(fitted) <= columns)
			return TAKE(fitted);
	}
}

static size_t columns_within(double width)
{
	return (size_t)(fmax(width - 2 * PADDING, 0) / CHARACTER);
}

static void write_line(struct graph *graph, const char *attributes, const char *text)
{
	AUTO(free) char *fitted = fit_to_columns(text, columns_within(INNER_WIDTH));

	graph->top += LINE;
	fprintf(graph->out, "<text%s x='%d' y='%u'>", attributes, MARGIN, graph->top);
	web_write_text(graph->out, fitted);
	fputs("</text>\n", graph->out);
}

static void write_legend(struct graph *graph)
{
	double x = WIDTH;

	for (enum flame_style style = 0; style < FLAME_STYLES; style++) {
		const char *legend = graph->model.colours.legends[style];

		if (!legend)
			continue;

		double width = 3 * SWATCH + CHARACTER * (double)columns_of(legend);
		if (x + width > WIDTH) {
			x = MARGIN;
			graph->top += LINE;
		}
		fprintf(graph->out,
			"<rect x='%.0f' y='%u' width='%d' height='%d' rx='2' fill='#%06x'/>"
			"<text class='legend' x='%.0f' y='%u'>",
			x, graph->top - SWATCH + 2, SWATCH, SWATCH, flame_colour(style, 1),
			x + SWATCH + PADDING, graph->top);
		web_write_text(graph->out, legend);
		fputs("</text>\n", graph->out);
		x += width;
	}
}

static void write_header(struct graph *graph)
{
	const struct view *view = graph->view;
	AUTO(free) char *totals = view_totals(view->profile);
	AUTO(free) char *slice = web_describe_slice(view);

	graph->top = PADDING;
	fputs("<g id='header'>\n", graph->out);
	write_line(graph, " id='title'", view_program(view));
	write_line(graph, "", totals);
	if (view->base) {
		AUTO(free) char *base_totals = view_totals(view->base);
		AUTO(free)
		char *line = xasprintf("Base: %s.  Italics mark a change within sampling noise.",
				       base_totals);

		write_line(graph, "", line);
	}
	if (*slice)
		write_line(graph, "", slice);
	write_legend(graph);
	fputs("</g>\n", graph->out);
	graph->top += MARGIN;
}

static bool is_noise(const struct graph *graph, const struct picture_node *node)
{
	return graph->view->base && node->depth &&
	       !noise_is_exceeded(&graph->noise, node->base, node->total);
}

/* The width shows a frame's size, so the colour shows by how much of itself it has changed. */
static uint32_t colour_of_change(const struct graph *graph, const struct picture_node *node)
{
	double change = noise_change(&graph->noise, node->base, node->total);
	double now = noise_change(&graph->noise, 0, node->total);
	double strength = change ? sqrt(fabs(change) / fmax(now, now - change)) : 0;

	if (is_noise(graph, node))
		strength *= STRENGTH_OF_NOISE;
	return flame_colour(change > 0 ? FLAME_GREW : FLAME_SHRANK, strength);
}

static uint32_t colour_of(const struct graph *graph, const struct picture_node *node)
{
	if (node->trunk_length)
		return TRUNK_COLOUR;
	if (graph->view->base)
		return colour_of_change(graph, node);
	if (!node->frame)
		return flame_colour(FLAME_MARKER, 1);

	const struct web_frame *frame = table_at(&graph->model.frames, node->frame);
	return flame_colour_of_name(frame->style, node->name);
}

static const char *class_of(const struct graph *graph, const struct picture_node *node)
{
	if (node->trunk_length)
		return " class='trunk'";
	if (is_noise(graph, node))
		return " class='noise'";
	if (!node->frame || web_function_of(&graph->model, node->frame)->own)
		return " class='own'";
	return "";
}

static void write_title(const struct graph *graph, const struct picture_node *node)
{
	const struct picture_node *nodes = graph->picture.nodes.items;

	fputs("<title>", graph->out);
	web_write_text(graph->out, node->name);
	fprintf(graph->out, " (%s, %.2f%%)", view_amount(graph->view->profile, node->total).text,
		view_percent(node->total, nodes[0].total));
	fputs("</title>", graph->out);
}

static char *label_of(const struct picture_node *node, size_t columns)
{
	if (!node->trunk_length)
		return fit_to_columns(node->name, columns);

	AUTO(free) char *count = xasprintf("%u frames", node->trunk_length);
	size_t used = strlen(count) + strlen(" to ");
	if (columns < used + VIEW_USEFUL_ROOM)
		return fit_to_columns(count, columns);

	AUTO(free) char *end = fit_to_columns(node->trunk_end, columns - used);
	return xasprintf("%s to %s", count, end);
}

static void write_frame(const struct graph *graph, const struct picture_node *node)
{
	enum {
		LEAST_COLUMNS = 3,
	};
	double scale = INNER_WIDTH / fmax((double)graph->picture.nodes.items[0].total, 1);
	double width = node->depth ? (double)node->total * scale : INNER_WIDTH;
	double x = MARGIN + (double)node->left * scale;
	uint32_t y = graph->top + node->row * ROW;
	FILE *out = graph->out;

	fprintf(out, "<g%s>", class_of(graph, node));
	write_title(graph, node);
	fprintf(out, "<rect x='%.1f' y='%u' width='%.1f' height='%d' fill='#%06x'/>", x, y,
		width > 2 ? width - 1 : width, ROW - 1, colour_of(graph, node));
	if (columns_within(width) >= LEAST_COLUMNS) {
		AUTO(free) char *label = label_of(node, columns_within(width));

		fprintf(out, "<text x='%.1f' y='%u'>", x + PADDING, y + BASELINE);
		web_write_text(out, label);
		fputs("</text>", out);
	}
	fputs("</g>\n", out);
}

static void write_picture(struct graph *graph)
{
	const struct flame_picture *picture = &graph->picture;
	FILE *out = graph->out;
	AUTO(free) char *header = NULL;
	size_t size;
	uint32_t rows = 0;

	/* The height comes first in the file, and depends on the header's. */
	graph->out = xopen_memstream(&header, &size);
	write_header(graph);
	fclose(graph->out);
	graph->out = out;
	for (size_t id = 0; id < picture->nodes.count; id++)
		if (flame_picture_shows(picture, &picture->nodes.items[id]))
			rows = MAX(rows, picture->nodes.items[id].row + 1);

	uint32_t height = graph->top + rows * ROW + MARGIN;
	fprintf(out,
		"<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%u' "
		"viewBox='0 0 %d %u'>\n<style><![CDATA[\n%s%s]]></style>\n<g id='picture'>\n"
		"<rect id='paper' width='100%%' height='100%%' fill='#fff'/>\n%s<g id='frames'>\n",
		WIDTH, height, WIDTH, height, web_graph_style, picture_style, header);
	for (size_t id = 0; id < picture->nodes.count; id++)
		if (flame_picture_shows(picture, &picture->nodes.items[id]))
			write_frame(graph, &picture->nodes.items[id]);
	fputs("</g>\n</g>\n", out);
}

void flamegraph_write(FILE *out, const struct view *view)
{
	struct graph graph = { .out = out, .view = view };

	web_model_init(&graph.model, view, false);
	flame_picture_init(&graph.picture, &graph.model, (double)NARROWEST / INNER_WIDTH);
	if (view->base)
		noise_init(&graph.noise, view->base, view->profile, view->slice.absolute,
			   web_comparisons(&graph.model));

	fputs("<?xml version='1.0' encoding='UTF-8'?>\n", out);
	write_picture(&graph);
	fputs("<metadata id='data'>{", out);
	web_data_write(out, &graph.model);
	fprintf(out, "}</metadata>\n<script><![CDATA[\n'use strict';{\n%s%s}]]></script>\n</svg>\n",
		web_graph_script, web_svg_script);

	flame_picture_guard(&graph.picture);
	web_model_guard(&graph.model);
}
